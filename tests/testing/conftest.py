import os
from unittest import mock

import pytest

from omniloop.testing import ScriptedModel


@pytest.fixture(autouse=True)
def bare_environment(tmp_path):
    """Leave no key, profile or proxy of this account for an SDK to find."""
    environment = {"HOME": str(tmp_path), "AWS_EC2_METADATA_DISABLED": "true"}
    with mock.patch.dict(os.environ, environment, clear=True):
        yield


@pytest.fixture
def model():
    with ScriptedModel() as model:
        yield model
