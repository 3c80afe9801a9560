"""The deployments as Compose and kubectl render them. Neither needs a daemon or a cluster."""

import json
import re
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.tools import COMPOSE, KUBECTL, path_of

DEPLOY = Path(__file__).parents[2] / "deploy"


def command_of(stage):
    return json.loads(re.search(r"(?m)^CMD (.*)", stage)[1])


def user_of(stage):
    return int(re.search(r"(?m)^USER (\d+)", stage)[1])


def render(program, *args, home):
    command = [path_of(program), *args]
    return subprocess.check_output(command, env={"HOME": str(home)}, text=True)


@pytest.fixture(scope="session")
def compose(tmp_path_factory):
    """Compose's services, by name."""
    args = ("--file", DEPLOY / "compose" / "compose.yaml", "config", "--format", "json")
    return json.loads(render(COMPOSE, *args, home=tmp_path_factory.mktemp("home")))["services"]


@pytest.fixture(scope="session")
def manifests(tmp_path_factory):
    """The Kubernetes objects, by kind and name."""
    text = render(KUBECTL, "kustomize", DEPLOY / "kubernetes", home=tmp_path_factory.mktemp("home"))
    return {(item["kind"], item["metadata"]["name"]): item for item in yaml.safe_load_all(text)}


@pytest.fixture(scope="session")
def stages():
    """The text of each stage of the Dockerfile, by name."""
    _, *parts = re.split(r"(?m)^FROM \S+ AS (\S+)$", (DEPLOY / "Dockerfile").read_text())
    return dict(zip(parts[::2], parts[1::2], strict=True))
