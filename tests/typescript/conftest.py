"""Packs the TypeScript client, and installs it into a project elsewhere with the hosts in host/."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from omniloop.install.programs import NODE, find
from tests.gateway.harness import gateway

ROOT = Path(__file__).parents[2]
_FIRST_EXAMPLE = re.compile(r"```ts\n(.*?)```", re.DOTALL)


def _run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture(scope="package")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    shutil.copytree(Path(__file__).with_name("host"), folder, dirs_exist_ok=True)
    manual = (ROOT / "docs/typescript.md").read_text()
    (folder / "manual.ts").write_text(_FIRST_EXAMPLE.search(manual)[1])
    (folder / "package.json").write_text('{"type": "module"}')
    _run("npm", "pack", "--pack-destination", folder, cwd=ROOT / "clients/typescript")
    pinned = json.loads((ROOT / "package.json").read_text())["devDependencies"]
    packages = [
        *folder.glob("*.tgz"),
        *(f"{it}@{pinned[it]}" for it in ("ai", "zod")),
        "@types/node@22",
    ]
    _run(
        "npm",
        "install",
        "--ignore-scripts",
        "--no-audit",
        "--prefer-offline",
        *packages,
        cwd=folder,
    )
    options = ["--strict", "--skipLibCheck", "--module", "nodenext", "--target", "es2023"]
    _run(ROOT / "node_modules/.bin/tsc", *options, *folder.glob("*.ts"), cwd=folder)
    return folder


@pytest.fixture(scope="package")
def url(system):
    with gateway(system) as running:
        yield running.url


@pytest.fixture
def start_host(project, workspace, phrase):
    """Starts one of the programs in host/, which check for themselves."""
    started = []

    def start(name, system, url, engine):
        given = {
            "engine": engine,
            "model": system.model_for(engine),
            "cwd": str(workspace),
            "phrase": phrase,
        }
        env = system.env | {"OMNILOOP_URL": url, "OMNILOOP_TOKEN": system.token}
        command = [find(NODE), project / f"{name}.js", json.dumps(given)]
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        started.append(subprocess.Popen(command, env=env, cwd=workspace, **output))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()
