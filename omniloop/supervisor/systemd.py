"""Writes the systemd user unit that runs `omniloop up`."""

import json
import os
from pathlib import Path

import platformdirs

from omniloop.errors import OmniloopError
from omniloop.supervisor.process import module_command

_MARK = "# `omniloop install service` wrote this. To change it: systemctl --user edit omniloop\n"
_UNIT = """[Unit]
Description=omniloop, one API over coding agents

[Service]
ExecStart={command}
Environment={variables}
# Keys go in this file, as NAME=VALUE on each line.
EnvironmentFile=-{keys}
Restart=on-failure
# Only the supervisor gets SIGTERM. It lets running turns end, for up to ten minutes by default.
KillMode=mixed
TimeoutStopSec=11min

[Install]
WantedBy=default.target
"""


def write_user_unit(home: Path) -> Path:
    """Writes the unit for this environment, home and PATH, and returns its place."""
    path = platformdirs.user_config_path() / "systemd/user/omniloop.service"
    if path.exists() and not path.read_bytes().startswith(_MARK.encode()):
        raise OmniloopError(f"{path} exists, and omniloop has not written it. Move it away first.")
    if not str(home := home.absolute()).isprintable():
        raise OmniloopError("A unit cannot name a home with a control character in its path.")
    variables = (f"OMNILOOP_HOME={home}", f"PATH={os.environ.get('PATH', os.defpath)}")
    unit = _UNIT.format(
        command=" ".join(map(_quoted, [*module_command("omniloop.cli"), "up"])),
        variables=" ".join(map(_quoted, variables)),
        keys=home / "environment",
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(_MARK + unit.replace("%", "%%"), encoding="utf-8")
    return path


def _quoted(word: str) -> str:
    return json.dumps(word, ensure_ascii=False)
