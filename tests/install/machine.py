"""A machine with an empty Python environment, and only the programs that a test gives it."""

import os
import shlex
from pathlib import Path

_REAL_PATH = os.environ["PATH"]

# `create --yes --prefix DIR ... SPEC` leaves the package's program in DIR/bin.
CONDA = """
mkdir -p "$4/bin"
case "$*" in
    *nodejs*) name=node ;;
    *bubblewrap) name=bwrap ;;
    *socat) name=socat ;;
esac
printf '#!/bin/sh\\necho v24.1.0\\n' > "$4/bin/$name"
chmod +x "$4/bin/$name"
"""

# `install --prefix DIR ...` leaves Pi's entry point under DIR.
NPM = """
bundle="$3/node_modules/@earendil-works/pi-coding-agent/dist/bundle"
mkdir -p "$bundle"
touch "$bundle/cli.js"
"""


class Machine:
    def __init__(self, root: Path):
        self.root = root
        self.prefix = root / "an environment"
        self.bin = root / "bin"
        self.bin.mkdir()

    def add(self, name, script="", folder=None):
        """Writes a shell script as a program, by default on PATH. It records its calls."""
        program = (folder or self.bin) / name
        program.parent.mkdir(parents=True, exist_ok=True)
        program.write_text(
            f"#!/bin/sh\nPATH={shlex.quote(_REAL_PATH)}\n"
            f'echo "$*" >> {shlex.quote(str(self._record(name)))}\n{script}\n'
        )
        program.chmod(0o755)
        return program

    def calls(self, name):
        """The arguments of each call of that program so far."""
        record = self._record(name)
        return record.read_text().splitlines() if record.exists() else []

    def _record(self, name):
        return self.root / f"{name}.calls"
