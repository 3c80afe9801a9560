"""Defines the demo's repository, its task, and what the scripted model does about it."""

import re
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path

from omniloop.testing import EditFile, ReadFile, Reasoning, Reply, Shell, Text
from omniloop.testing.reply import Part

TASK = "The test fails. Find out why, and fix it."

BUG = "  echo $(($1 * $2 / 100))"
FIX = "  echo $(($1 - $1 * $2 / 100))"
_FILES = {
    "price.sh": f"# discounted PRICE PERCENT\ndiscounted() {{\n{BUG}\n}}\n",
    "test.sh": (
        ". ./price.sh\n"
        "got=$(discounted 80 25)\n"
        'if [ "$got" = 60 ]; then echo "ok: 25% off 80 is 60"; exit 0; fi\n'
        'echo "FAIL: 25% off 80 is 60, not $got"\n'
        "exit 1\n"
    ),
}
TEST = "sh test.sh"
WORD_SECONDS = 0.03


def make_repository(folder: Path, env: Mapping[str, str]) -> None:
    """Writes the project, and commits it where there is git."""
    folder.mkdir(parents=True)
    for name, content in _FILES.items():
        (folder / name).write_text(content, encoding="utf-8")
    if shutil.which("git"):
        git = ["git", "-c", "user.name=omniloop demo", "-c", "user.email=demo@example.com"]
        for arguments in (["init"], ["add", "."], ["commit", "--message", "Add prices"]):
            subprocess.run(
                [*git, *arguments], cwd=folder, env=env, capture_output=True, check=False
            )


def is_fixed(folder: Path) -> bool:
    """Runs the test, since the scripted model claims success whatever happens."""
    return (
        subprocess.run(TEST.split(), cwd=folder, capture_output=True, check=False).returncode == 0
    )


def replies(folder: Path) -> list[Reply]:
    """Returns a reply for each step. Its tool calls become those of whichever engine asks."""
    source = folder / "price.sh"
    steps: list[list[Part]] = [
        [Reasoning(words("First, see how it fails.")), Shell(TEST)],
        [ReadFile(source.name)],
        [Text(words("It returns the discount, not the price.")), EditFile(source, BUG, FIX)],
        [Shell(TEST)],
        [Text(words("Fixed: it now subtracts the discount, and the test passes."))],
    ]
    return [Reply(*parts, delay=WORD_SECONDS) for parts in steps]


def words(text: str) -> list[str]:
    """Splits a text into the deltas that it streams as."""
    return re.findall(r"\S+\s*", text)
