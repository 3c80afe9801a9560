import re
from pathlib import Path

import click
import pytest

from omniloop.cli.entry import omniloop
from omniloop.cli.exits import Exit

MANUAL = (Path(__file__).parents[2] / "docs" / "cli.md").read_text()
CONTEXT = click.Context(omniloop)
COMMANDS = {name: omniloop.get_command(CONTEXT, name) for name in omniloop.list_commands(CONTEXT)}


def long_options(command):
    names = [name for option in command.params for name in (*option.opts, *option.secondary_opts)]
    inner = map(long_options, getattr(command, "commands", {}).values())
    return {name for name in names if name.startswith("--")}.union(*inner)


def test_the_manual_lists_exactly_the_commands_that_exist():
    assert set(re.findall(r"^\| `omniloop ([a-z-]+)", MANUAL, re.MULTILINE)) == set(COMMANDS)


def test_the_manual_names_exactly_the_options_that_exist():
    existing = set().union(*map(long_options, COMMANDS.values()))
    assert set(re.findall(r"(?<![\w-])--[a-z][a-z-]*", MANUAL)) - {"--help"} == existing


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_has_a_summary_that_fits_the_list(name):
    assert re.fullmatch(r"[A-Z].*[^.]\.", COMMANDS[name].get_short_help_str(64))


def test_the_manual_gives_every_exit_status():
    table = MANUAL.partition("| Exit status |")[2].partition("\n\n")[0]
    assert set(map(int, re.findall(r"\d+", table))) == {0, *Exit}
