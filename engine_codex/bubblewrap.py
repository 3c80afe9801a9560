"""Takes the place of the `bwrap` that Codex looks for, and sends commands to the kit's sandbox.

Codex has no setting for this. It starts the first `bwrap` on its PATH, and passes over any that is
under the command's own folder. So the stand-in is in two places, and `tool_calls` refuses a command
whose folder holds both.
"""

import hashlib
import shlex
from pathlib import Path

from omniloop.install import programs
from omniloop.kit.tool_sandbox import HIDDEN_TEMP_FOLDER, hidden_temp_folder, write_script

RUNNER_VARIABLE = "OMNILOOP_RUNNER"
"""In a confined thread, this names a script that runs its arguments in the session's sandbox."""

# The command is at the end, behind the arguments of Codex's own second stage. Without a thread,
# this is Codex's writer of patches, which keeps Codex's sandbox.
_SCRIPT = """
if [ -n "$CODEX_THREAD_ID${runner}" ]; then
    skipped=0
    for word; do
        skipped=$((skipped + 1))
        if [ "$word" = --apply-seccomp-then-exec ]; then
            shift $((skipped + 1))
            exec "${{{runner}:?}}" "$@"
        fi
    done
    [ -n "${runner}" ] && [ "${{word##*/}}" = true ] && exit  # It only tries whether we work.
fi
exec {real} "$@"
"""


def bundled() -> Path | None:
    """Returns the bubblewrap that comes with Codex."""
    try:
        from codex_cli_bin import bundled_codex_path

        path = Path(bundled_codex_path()).parents[1] / "codex-resources/bwrap"
    except (ImportError, FileNotFoundError):
        return None
    return path if path.exists() else None


def stand_in_folders(codex_home: Path) -> list[Path]:
    """Returns the folders that must come first on the PATH of Codex and of its commands."""
    name = f"codex-{hashlib.sha256(bytes(codex_home)).hexdigest()[:12]}"
    return [codex_home.resolve().with_name("stand-in"), HIDDEN_TEMP_FOLDER / name]


def write_stand_ins(codex_home: Path) -> None:
    """Writes the stand-in into each of its folders."""
    hidden_temp_folder()
    real = programs.find(programs.BUBBLEWRAP) or bundled() or "false"
    for folder in stand_in_folders(codex_home):
        write_script(
            folder / "bwrap", _SCRIPT.format(runner=RUNNER_VARIABLE, real=shlex.quote(str(real)))
        )
