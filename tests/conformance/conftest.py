import json
import sys
from pathlib import Path

import pytest

from omniloop.home.discovery import announcements
from omniloop.testing import LocalSystem
from tests.cli.harness import Cli

ROOT = Path(__file__).parents[2]
EXAMPLE = [sys.executable, str(ROOT / "examples" / "engine" / "chat_engine.py")]
FAULTY = [sys.executable, str(Path(__file__).with_name("faulty_engine.py"))]


def chat_config(command=EXAMPLE, more=""):
    return f"[engines.chat]\ncommand = {json.dumps(command)}\n{more}\n"


def address_of(system, engine):
    return next(found.address for found in announcements(system.home) if found.service == engine)


@pytest.fixture
def alone(tmp_path, model):
    """Starts an engine service with no router. Returns its address, and a command line."""
    system = LocalSystem(tmp_path / "alone", model, [])

    def start(engine, config="", env=None):
        system.write_config(config)
        system.start(engine, env)
        return address_of(system, engine), Cli(system, tmp_path)

    yield start
    system.close()
