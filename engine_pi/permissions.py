"""Decides what a session's Pi may write, and what it may load from the workspace."""

import sys
from importlib.util import find_spec
from pathlib import Path

from engine_pi import session_file, temp_folder
from omniloop import v1
from omniloop.install import extra_command
from omniloop.kit import git
from omniloop.kit.driver import SessionSpec
from omniloop.vocabulary import Sandbox


def is_confined(spec: SessionSpec) -> bool:
    """Says whether the session needs a sandbox."""
    return spec.sandbox is not Sandbox.DANGER_FULL_ACCESS


def writable(spec: SessionSpec) -> list[Path]:
    """Lists all that a confined Pi may write to.

    The session's whole folder is not among it, or a tool could leave a link there for the service
    to follow.
    """
    own = [session_file.path_of(spec), temp_folder.path_of(spec)]
    return [*own, spec.cwd] if spec.sandbox is Sandbox.WORKSPACE_WRITE else own


def briefing(spec: SessionSpec) -> str:
    """Returns a line for the system prompt, since Pi does not know that it is confined."""
    if not is_confined(spec):
        return ""
    workspace = "the working directory and " if spec.sandbox is Sandbox.WORKSPACE_WRITE else ""
    return f"Your tools run in a sandbox, and can write only under {workspace}$TMPDIR."


def trust_arguments(spec: SessionSpec) -> list[str]:
    """Returns Pi's flags for trust. Skills and prompt templates are text, so they always load."""
    if spec.trust_workspace:
        return ["--approve"]
    resources = [("--prompt-template", spec.cwd / ".pi/prompts")]
    resources += [("--skill", spec.cwd / ".pi/skills")]
    resources += [("--skill", folder / ".agents/skills") for folder in _skill_roots(spec.cwd)]
    found = [word for flag, path in resources if path.is_dir() for word in (flag, str(path))]
    return ["--no-approve", *found]


def no_sandbox() -> v1.Problem:
    """Returns the problem to report where no sandbox backend works."""
    lacks_package = sys.platform == "linux" and find_spec("landlock") is None
    return v1.Problem(
        message="Nothing here can confine Pi, so only danger-full-access sessions can run. "
        "It needs Landlock (Linux 6.2 or newer) or a bubblewrap that may create namespaces.",
        fix=extra_command("pi") if lacks_package else "",
    )


def _skill_roots(cwd: Path) -> list[Path]:
    """Like Pi, this goes up to `/` outside a checkout. Pi itself loads the home folder's skills."""
    folders = git.folders_up_to_root(cwd) if git.checkout_root(cwd) else [cwd, *cwd.parents]
    return [folder for folder in folders if folder != Path.home()]
