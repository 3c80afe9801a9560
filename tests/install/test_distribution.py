"""omniloop as users get it: installed outside the checkout, from a wheel or from a git URL.

uv and npm find most of what they need in their caches, which setting up the checkout has filled.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from google.protobuf.json_format import Parse
from uv import find_uv_bin

from omniloop import v1
from omniloop.install.programs import bin_dir
from tests.systems import ENGINES

ROOT = Path(__file__).parents[2]

pytestmark = [
    pytest.mark.heavy("It builds a wheel and installs it from the registry."),
    pytest.mark.engines(*ENGINES),
    pytest.mark.xdist_group("distribution"),
    pytest.mark.timeout(600),
]


def run(*command, status=0, **options):
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout


class Environment:
    """A new Python environment, on a machine that has Node.js and the sandbox tools."""

    def __init__(self, folder):
        self.folder = folder
        self._path = f"{bin_dir()}{os.pathsep}{os.environ['PATH']}"
        run(find_uv_bin(), "venv", "--python", sys.executable, folder)

    def uv_pip(self, *args):
        return run(find_uv_bin(), "pip", *args, "--python", self.folder, cwd=self.folder)

    def omniloop(self, *args, env=None):
        """By default it gets none of this machine's variables, since it may start engines."""
        env = env or {"HOME": str(self.folder), "AWS_EC2_METADATA_DISABLED": "true"}
        command = self.folder / "bin" / "omniloop"
        return run(command, *args, cwd=self.folder, env={**env, "PATH": self._path})

    def contents(self):
        """The names of all that is installed, and the hash of each of omniloop's own files."""
        (info,) = self.folder.glob("lib/*/site-packages/omniloop-*.dist-info")
        record = (info / "RECORD").read_text().splitlines()
        files = {line for line in record if not line.startswith(("..", info.name))}
        return {path.name for path in info.parent.glob("*.dist-info")}, files


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree, as one commit."""
    copy = tmp_path_factory.mktemp("repository")
    listed = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in listed.split("\0"):
        if (ROOT / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy / name)
    git = ("git", "-c", "user.name=Test", "-c", "user.email=test@example.com")
    for step in (["init"], ["add", "."], ["commit", "--message", "All"]):
        run(*git, *step, cwd=copy, env={"PATH": os.environ["PATH"]})
    return copy


@pytest.fixture(scope="module")
def wheel(repository, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run(find_uv_bin(), "build", "--wheel", "--python", sys.executable, "-o", folder, repository)
    return next(folder.glob("*.whl"))


def test_bare_it_names_what_is_missing_and_with_all_the_demo_works(wheel, repository, tmp_path):
    installed = Environment(tmp_path / "from a wheel")
    installed.uv_pip("install", wheel)

    lines = installed.omniloop("engines", "--json").splitlines()
    engines = {engine.id: engine for engine in (Parse(line, v1.Engine()) for line in lines)}
    assert engines.keys() == set(ENGINES)
    fixes = {
        "claude-code": "claude-agent-sdk==",
        "codex": "openai-codex-cli-bin==",
        "in-process": "deepseek-harness-runtime-bin==",
        "pi": "install pi",
    }
    for name, fix in fixes.items():
        assert not engines[name].available
        assert fix in engines[name].problem.fix
        assert str(installed.folder) in engines[name].problem.fix

    installed.omniloop("install", "dsh-plugin")
    assert (installed.folder / ".dsh/profiles/web/omniloop/page.js").exists()

    installed.uv_pip("install", f"omniloop[all] @ {wheel.as_uri()}")
    cached = {**os.environ, "npm_config_prefer_offline": "true"}
    assert "is installed" in installed.omniloop("install", "pi", env=cached)
    assert list((installed.folder / "share" / "omniloop" / "pi").iterdir())
    assert "4 of 4 engines fixed the bug." in installed.omniloop("demo")

    # The same files beside the same packages need no second demo.
    from_git = Environment(tmp_path / "from git")
    from_git.uv_pip("install", f"omniloop[all] @ git+{repository.as_uri()}")
    assert from_git.contents() == installed.contents()
    assert from_git.omniloop("--version") == installed.omniloop("--version")
