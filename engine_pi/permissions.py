"""What a session's Pi may write, and what it may load from the workspace."""

import sys
from importlib.util import find_spec
from pathlib import Path

from engine_pi import session_file
from omniloop import v1
from omniloop.install import extra_command
from omniloop.kit.driver import SessionSpec
from omniloop.vocabulary import Sandbox


def is_confined(spec: SessionSpec) -> bool:
    """Whether the session needs a sandbox."""
    return spec.sandbox is not Sandbox.DANGER_FULL_ACCESS


def scratch(spec: SessionSpec) -> Path:
    """The session's own `$TMPDIR`."""
    return spec.folder.resolve() / "tmp"


def writable(spec: SessionSpec) -> list[Path]:
    """Not the session's whole folder: a tool could leave a link there for the service to follow."""
    own = [session_file.path_of(spec), scratch(spec)]
    return [*own, spec.cwd] if spec.sandbox is Sandbox.WORKSPACE_WRITE else own


def briefing(spec: SessionSpec) -> str:
    """For the system prompt. Pi does not know that it is confined, so its model would not."""
    if not is_confined(spec):
        return ""
    workspace = "the working directory and " if spec.sandbox is Sandbox.WORKSPACE_WRITE else ""
    return f"Your tools run in a sandbox, and can write only under {workspace}$TMPDIR."


def trust_arguments(spec: SessionSpec) -> list[str]:
    """Pi's flags. Skills and prompt templates are only text, so they load without trust."""
    if spec.trust_workspace:
        return ["--approve"]
    resources = [("--prompt-template", spec.cwd / ".pi/prompts")]
    resources += [("--skill", spec.cwd / ".pi/skills")]
    resources += [("--skill", folder / ".agents/skills") for folder in _up_to_git_root(spec.cwd)]
    found = [word for flag, path in resources if path.is_dir() for word in (flag, str(path))]
    return ["--no-approve", *found]


def no_sandbox() -> v1.Problem:
    """What to say where no backend works."""
    lacks_package = sys.platform == "linux" and find_spec("landlock") is None
    return v1.Problem(
        message="Nothing here can confine Pi, so only danger-full-access sessions can run. "
        "It needs Landlock (Linux 6.2 or newer) or a bubblewrap that may create namespaces.",
        fix=extra_command("pi") if lacks_package else "",
    )


def _up_to_git_root(cwd: Path) -> list[Path]:
    folders = []
    for folder in (cwd, *cwd.parents):
        folders.append(folder)
        if (folder / ".git").exists():
            break
    return [folder for folder in folders if folder != Path.home()]
