import subprocess
import sys

import pytest

from omniloop.kit.probe import probe

ADOPTING = """
import psutil
from omniloop.kit.process import subreaper
from omniloop.kit import probe
subreaper.adopt_orphans()
trial = probe.probe(["/bin/sh", "-c", "/bin/true & echo no >&2; exit 3"], {})
print(trial.returncode, trial.stderr.strip(), len(psutil.Process().children()))
"""


def run(code):
    return subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, env={}, check=True
    )


def test_a_probe_leaves_its_service_no_zombie():
    assert run(ADOPTING).stdout.split() == ["3", "no", "0"]


def test_a_missing_program_is_an_os_error():
    with pytest.raises(FileNotFoundError):
        probe(["no-such-program"], {})
