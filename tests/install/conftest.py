import sys

import pytest

from tests.install.machine import Machine


@pytest.fixture
def machine(tmp_path, monkeypatch):
    machine = Machine(tmp_path)
    monkeypatch.setattr(sys, "prefix", str(machine.prefix))
    monkeypatch.setenv("PATH", str(machine.bin))
    return machine
