"""Gives up the right to write anywhere but to some paths, and then runs a command.

python -I sandbox_landlock.py [WRITABLE...] -- COMMAND [ARG...]
"""

import ctypes
import os
import signal
import sys
from pathlib import Path

_ABI_WITH_TRUNCATE = 3
_DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/ptmx")
_PR_CAPBSET_DROP = 24
_CAP_DAC_OVERRIDE = 1
_CAPABILITY_COUNT = 64


def is_root() -> bool:
    """Says whether we are root, who keeps one capability in a sandbox: to use others' files."""
    return os.geteuid() == 0


def _restrict_writes(writable: list[str]) -> None:
    from landlock import FSAccess, Ruleset, landlock_abi_version

    if landlock_abi_version() < _ABI_WITH_TRUNCATE:
        sys.exit("This kernel's Landlock cannot stop truncation. It needs Linux 6.2 or newer.")
    on_file = FSAccess.WRITE_FILE | FSAccess.TRUNCATE
    on_folder = on_file | FSAccess.REFER | FSAccess.REMOVE_FILE | FSAccess.REMOVE_DIR
    on_folder |= FSAccess.MAKE_REG | FSAccess.MAKE_DIR | FSAccess.MAKE_SYM
    on_folder |= FSAccess.MAKE_SOCK | FSAccess.MAKE_FIFO
    # A device made in the workspace would be a way to write to a disk.
    rules = Ruleset(on_folder | FSAccess.MAKE_BLOCK | FSAccess.MAKE_CHAR)
    for path in map(Path, (*writable, *filter(os.path.exists, _DEVICES))):
        rules.allow(path, rules=on_folder if path.is_dir() else on_file)
    rules.apply()


def _drop_capabilities() -> None:
    prctl = ctypes.CDLL(None).prctl
    for capability in set(range(_CAPABILITY_COUNT)) - {_CAP_DAC_OVERRIDE}:
        prctl(_PR_CAPBSET_DROP, capability, 0, 0, 0)


def _launch(arguments: list[str]) -> None:
    split = arguments.index("--")
    _restrict_writes(arguments[:split])
    if is_root():
        _drop_capabilities()
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execvp(arguments[split + 1], arguments[split + 1 :])


if __name__ == "__main__":
    _launch(sys.argv[1:])
