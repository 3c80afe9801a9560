import os
from unittest import mock

import pytest

from omniloop.testing import ScriptedModel
from tests.engine_pi.harness import Harness, scratch_environment


@pytest.fixture
async def pi(tmp_path):
    with (
        mock.patch.dict(os.environ, scratch_environment(tmp_path / "home"), clear=True),
        ScriptedModel() as model,
    ):
        async with Harness(tmp_path, model) as harness:
            yield harness
