"""Gives up the right to write anywhere but to some paths, and to read others. Then runs a command.

python -I sandbox_landlock.py [WRITABLE...] [hide=PATH...] [read=PATH...] -- COMMAND [ARG...]
"""

import ctypes
import os
import signal
import sys
from contextlib import suppress
from pathlib import Path

_ABI_WITH_TRUNCATE = 3
_DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/ptmx")
_PR_CAPBSET_DROP = 24
_CAP_DAC_OVERRIDE = 1
_CAPABILITY_COUNT = 64
_CREATE_RULESET, _RESTRICT_SELF = 444, 446
_SIGNALS_AND_ABSTRACT_SOCKETS = 0b11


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


def _restrict_reads(hidden: list[Path], shown: list[Path]) -> None:
    """Landlock can only grant, so this grants all that lies beside the way to each hidden path."""
    from landlock import FSAccess, Ruleset

    rules = Ruleset(FSAccess.READ_FILE | FSAccess.REFER)
    on_the_way = {parent for path in hidden for parent in path.parents}
    waiting = [Path("/"), *shown]
    while waiting:
        path = waiting.pop()
        with suppress(OSError):
            if path in on_the_way:
                waiting += (it for it in path.iterdir() if it not in hidden and not it.is_symlink())
            else:
                rules.allow(path, rules=None if path.is_dir() else FSAccess.READ_FILE)
    rules.apply()


def _restrict_signals() -> None:
    """Since Linux 6.12, Landlock can keep signals and abstract sockets in. The library cannot."""
    libc, scoped = ctypes.CDLL(None), (ctypes.c_uint64 * 3)(0, 0, _SIGNALS_AND_ABSTRACT_SOCKETS)
    if (rules := libc.syscall(_CREATE_RULESET, scoped, ctypes.c_size_t(24), 0)) >= 0:
        libc.syscall(_RESTRICT_SELF, rules, 0)
        os.close(rules)


def _drop_capabilities() -> None:
    prctl = ctypes.CDLL(None).prctl
    for capability in set(range(_CAPABILITY_COUNT)) - {_CAP_DAC_OVERRIDE}:
        prctl(_PR_CAPBSET_DROP, capability, 0, 0, 0)


def _launch(arguments: list[str]) -> None:
    split = arguments.index("--")
    writable = [word for word in arguments[:split] if not word.startswith(("hide=", "read="))]
    hidden, readable = (
        [Path(word[5:]) for word in arguments[:split] if word.startswith(mark)]
        for mark in ("hide=", "read=")
    )
    _restrict_writes(writable)
    if hidden:
        _restrict_reads(hidden, [*readable, *map(Path, writable)])
    _restrict_signals()
    if is_root():
        _drop_capabilities()
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execvp(arguments[split + 1], arguments[split + 1 :])


if __name__ == "__main__":
    _launch(sys.argv[1:])
