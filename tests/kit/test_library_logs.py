import json
import subprocess
import sys

SERVICE = """
import logging
from omniloop.service.logs import configure_logs
configure_logs("some")
logging.getLogger("sdk").info("unseen")
logging.getLogger("grpc").error("ExecuteBatchError raised in core by servicer method [%s]", "/A/B")
logging.getLogger("sdk").error("two%slines", chr(10))
"""


def test_a_librarys_errors_come_in_the_services_format_but_not_a_caller_that_left():
    ran = subprocess.run([sys.executable, "-c", SERVICE], capture_output=True, env={}, check=True)
    entry = json.loads(ran.stderr)
    assert (entry["level"], entry["logger"], entry["problem"]) == ("error", "sdk", "two\nlines")
