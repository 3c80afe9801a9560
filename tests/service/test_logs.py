import json
import subprocess
import sys

SERVICE = """
import logging
from omniloop.service.logs import configure_logs
configure_logs("some")
logging.getLogger("sdk").info("unseen")
logging.getLogger("grpc").error("ExecuteBatchError raised in core by servicer method [%s]", "/A/B")
logging.getLogger("sdk").log(35, "between levels")
logging.getLogger("sdk").error("two%slines", chr(10))
"""


def test_libraries_log_in_the_services_format_and_a_caller_that_left_is_only_debug():
    env = {"OMNILOOP_LOG_LEVEL": "debug"}
    ran = subprocess.run([sys.executable, "-c", SERVICE], capture_output=True, env=env, check=True)
    entries = map(json.loads, ran.stderr.splitlines())
    assert [(entry["level"], entry["logger"], entry["problem"][:17]) for entry in entries] == [
        ("debug", "grpc", "ExecuteBatchError"),
        ("warning", "sdk", "between levels"),
        ("error", "sdk", "two\nlines"),
    ]
