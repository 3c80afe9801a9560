import json
import re
import sys
from pathlib import Path

import pytest

from omniloop.testing import LocalSystem
from tests.cli.harness import InProcessCli
from tests.systems import address_of

ROOT = Path(__file__).parents[2]
EXAMPLE = [sys.executable, str(ROOT / "examples" / "engine" / "chat_engine.py")]
FAULTY = [sys.executable, str(Path(__file__).with_name("faulty_engine.py"))]


def chat_config(command=EXAMPLE, more=""):
    return f"[engines.chat]\ncommand = {json.dumps(command)}\n{more}\n"


def verdicts(output, verdict):
    """The promises with one verdict, each with the reason given."""
    return dict(re.findall(rf"(?m)^{verdict} +(.+)\n +(.+)", output))


@pytest.fixture
def alone(tmp_path, model):
    """Starts an engine service with no router. Returns its address, and a command line."""
    system = LocalSystem(tmp_path / "alone", model, [])

    def start(engine, config="", env=None):
        system.write_config(config)
        system.start(engine, env)
        return address_of(system, engine), InProcessCli(system, tmp_path)

    yield start
    system.close()
