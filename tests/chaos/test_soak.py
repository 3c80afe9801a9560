"""A short soak, with one fault of each kind."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.chaos.plan import Kind
from tests.systems import ENGINES


@pytest.mark.timeout(900)
@pytest.mark.engines(*ENGINES)
def test_a_short_soak_finds_no_violation():
    # In a process of its own, since it adopts orphans and counts every descendant as its own.
    soak = subprocess.run(
        [sys.executable, "-m", "tests.chaos", "--faults", str(len(Kind)), "--seed", "1"],
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
        check=False,
    )

    assert soak.returncode == 0, soak.stdout + soak.stderr
    assert f"{len(Kind)} faults, 0 violations" in soak.stdout
