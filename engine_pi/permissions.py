"""Decides what a session's Pi may load from the workspace."""

from pathlib import Path

from omniloop.kit import git
from omniloop.kit.driver import SessionSpec


def trust_arguments(spec: SessionSpec) -> list[str]:
    """Returns Pi's flags for trust. Skills and prompt templates are text, so they always load."""
    if spec.trust_workspace:
        return ["--approve"]
    resources = [("--prompt-template", spec.cwd / ".pi/prompts")]
    resources += [("--skill", spec.cwd / ".pi/skills")]
    resources += [("--skill", folder / ".agents/skills") for folder in _skill_roots(spec.cwd)]
    found = [word for flag, path in resources if path.is_dir() for word in (flag, str(path))]
    return ["--no-approve", *found]


def _skill_roots(cwd: Path) -> list[Path]:
    """Like Pi, this goes up to `/` outside a checkout. Pi itself loads the home folder's skills."""
    folders = git.folders_up_to_root(cwd) if git.checkout_root(cwd) else [cwd, *cwd.parents]
    return [folder for folder in folders if folder != Path.home()]
