"""`python -m tests.guard_table` runs `omniloop conformance`, and writes the table of guards.

Run it as root, or under `unshare --map-root-user`.
"""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from omniloop.install import programs
from omniloop.supervisor.process import module_command
from omniloop.testing import LocalSystem, ScriptedModel
from omniloop.testing.conformance import guards
from tests.systems import ENGINES, address_of

PAGE = Path(__file__).parents[1] / "docs/threat-model.md"
LANDLOCK = "pi, under Landlock"
STALE = "Run: python -m tests.guard_table"

_COLUMNS = (*sorted(ENGINES), LANDLOCK)
_TABLE = re.compile(r"(?m)^\| Guard \|.*\n(?:\|.*\n)+")
_WORDS = {"kept": "Yes", "broken": "No", "skipped": "Not checked"}


def under_landlock():
    """The command of a Pi service whose bubblewrap fails, as under Docker's defaults."""
    script = f'mount --bind /bin/false {programs.find(programs.BUBBLEWRAP)} && exec "$@"'
    return ["unshare", "--mount", "sh", "-c", script, "sh", *module_command("engine_pi")]


def column_of(output):
    found = re.findall(r"(?m)^(kept|broken|skipped) +(.+)(?:\n +(.+))?", output)
    words = {
        text: "Refused" if why.startswith("It refuses such") else _WORDS[verdict]
        for verdict, text, why in found
    }
    return [words[promise.text] for promise in guards.promises]


def published(column):
    rows = [
        line.strip("| ").split(" | ") for line in _TABLE.search(PAGE.read_text())[0].splitlines()
    ]
    assert [row[0] for row in rows[2:]] == [promise.text for promise in guards.promises], STALE
    return [row[rows[0].index(column)] for row in rows[2:]]


def _check(column):
    engine = column.partition(",")[0]
    config = f"[engines.pi]\ncommand = {json.dumps(under_landlock())}" if column == LANDLOCK else ""
    with tempfile.TemporaryDirectory() as root, ScriptedModel() as model:
        system = LocalSystem(Path(root), model, [], config)
        try:
            system.start(engine)
            program = Path(sys.executable).with_name("omniloop")
            command = [program, "conformance", address_of(system, engine)]
            ran = subprocess.run(command, env=system.env, capture_output=True, check=False)
        finally:
            system.close()
    print(output := (ran.stdout + ran.stderr).decode())
    return column_of(output)


if __name__ == "__main__":
    texts = [promise.text for promise in guards.promises]
    rows = [("Guard", *_COLUMNS), *zip(texts, *map(_check, _COLUMNS), strict=True)]
    lines = [f"| {' | '.join(row)} |\n" for row in rows]
    lines.insert(1, "|---" * len(rows[0]) + "|\n")
    PAGE.write_text(_TABLE.sub("".join(lines), PAGE.read_text()))
