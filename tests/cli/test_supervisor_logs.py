"""The log file of the on-demand services stays small, however long they run."""

import subprocess
import sys

PROGRAM = """
import pathlib, sys
from omniloop.supervisor.logs import stderr_in_file

with stderr_in_file(pathlib.Path("log"), max_bytes=100):
    for number in range(55):
        print(f"line {number:04}", file=sys.stderr)
"""


def test_a_full_log_is_set_aside_and_only_the_newest_lines_are_kept(tmp_path):
    subprocess.run([sys.executable, "-c", PROGRAM], cwd=tmp_path, check=True)

    kept = {path.name: path.read_text().splitlines() for path in tmp_path.iterdir()}
    lines = [f"line {number:04}" for number in range(55)]
    assert kept == {"log.1": lines[40:50], "log": lines[50:]}
