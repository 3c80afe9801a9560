"""Runs a small suite under one of the plugins, in a pytest of its own."""

import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree


def run_suite(folder, source, plugin, *options):
    """Returns the name of each test that ran, with why it failed, or "" if it passed."""
    (folder / "test_suite.py").write_text(source)
    options = ["--disable-plugin-autoload", "-p", f"tests.plugins.{plugin}", *options]
    subprocess.run(
        [sys.executable, "-m", "pytest", *options, "--junitxml=out.xml", "--basetemp=scratch"],
        cwd=folder,
        env={"PYTHONPATH": str(Path(__file__).parents[2])},
        capture_output=True,
        check=False,
    )
    outcomes = {}
    for case in ElementTree.parse(folder / "out.xml").iter("testcase"):
        name, problems = case.get("name"), (each.text for each in case if each.tag != "skipped")
        outcomes[name] = outcomes.get(name, "") + "".join(problems)
    return outcomes
