import os
from unittest.mock import patch

import pytest

from omniloop.testing import ScriptedModel
from tests.engine_codex.harness import Codex, scratch_environment


@pytest.fixture
def users_home(tmp_path):
    """The user's own ~/.codex, in a scratch environment."""
    folder = tmp_path / "home" / ".codex"
    folder.mkdir(parents=True)
    with patch.dict(os.environ, scratch_environment(folder.parent), clear=True):
        yield folder


@pytest.fixture
async def codex(tmp_path, users_home):
    with ScriptedModel() as model:
        codex = Codex(tmp_path, model)
        yield codex
        await codex.engine.close()
