"""The benchmarks run, and refuse a time for a wrong answer. No time is judged here."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from click.testing import CliRunner

from benchmarks import report
from benchmarks.__main__ import main
from benchmarks.engines import long_answer
from benchmarks.engines.agent import Agent
from benchmarks.engines.contenders import summary
from benchmarks.measure import Bench, Result, Unsound, alternating
from benchmarks.model import words


class Parrot(Agent):
    name = "parrot"

    def __init__(self, pieces):
        self._pieces = pieces

    def open(self):
        pass

    def close(self):
        pass

    def ask(self, prompt):
        return self._pieces


@pytest.mark.engines("codex")
def test_a_quick_run_compares_a_real_engine_and_writes_json(tmp_path):
    results = tmp_path / "results.json"
    options = ["--quick", "--engine=codex", f"--json={results}", f"--scratch={tmp_path}"]

    ran = CliRunner().invoke(main, ["long-answer", *options], catch_exceptions=False)

    assert ran.exit_code == 0, ran.output
    assert "| Long answer, share of the bare rate, codex |" in ran.stdout
    baseline, row, *_ = json.loads(results.read_text())["results"]
    assert row["slowness"] == baseline["compared"]["bare forwarder"] / 4.5
    assert row["value"] == row["compared"]["omniloop"] / row["compared"]["bare"]


def test_only_a_whole_answer_is_timed():
    first, second, third = words(3)
    timing = Parrot([first + second, third]).timed(3)
    assert 0 < timing.first_token <= timing.whole
    for wrong in ([], [first, third], [second, first, third], [first, second, second, third]):
        with pytest.raises(Unsound, match="parrot gave"):
            Parrot(wrong).timed(3)


def test_only_a_peer_may_lose_text_and_the_row_says_how_often():
    bench, lossy = Bench(None, None, (), quick=True), Parrot(words(1))
    with pytest.raises(Unsound):
        list(long_answer._sample(bench, [lossy]))
    lossy.is_peer = True
    tries = [rate for _, rate in long_answer._sample(bench, [lossy])]
    assert tries == [None] * 6

    medians, note = summary({"sound": [1, 3, 8], "lossy": [None, 4], "hopeless": tries})

    assert medians == {"sound": 3, "lossy": 4}
    assert "lossy lost text in 1 of 2" in note
    assert "hopeless lost text in 6 of 6" in note


@pytest.mark.parametrize(
    ("result", "cells"),
    [
        (Result("Time", 7, "ms", at_most=6), ("at most 6", "7.5", "met")),
        (Result("Time", 7.6, "ms", at_most=6), ("at most 6", "7.5", "**missed**")),
        (Result("Rate", 85, "events/s", at_least=100), ("at least 100", "80", "met")),
        (Result("Rate", 75, "events/s", at_least=100), ("at least 100", "80", "**missed**")),
        (Result("Rate", 75, "events/s", at_least=100, enough=70), ("at least 100", "70", "met")),
        (Result("Size", 101, "MB", at_most=100), ("at most 100", "100", "**missed**")),
        (Result("Ratio", 0.7, "", at_least=0.8), ("at least 0.8", "0.8", "**missed**")),
        (Result("No target", 1, "ms"), ("", "", "")),
    ],
)
def test_a_machine_that_is_a_quarter_slower_gets_longer_times_and_lower_rates(result, cells):
    assert report.cells(replace(result, slowness=1.25))[2:5] == cells


def test_contenders_take_turns_to_go_first():
    assert "".join(alternating("abc", 3)) == "abc" + "bca" + "cab"


def test_publishing_replaces_only_the_table_and_says_what_was_missed(tmp_path):
    page = Path(shutil.copy(Path(__file__).parents[2] / "docs/performance.md", tmp_path))
    report.publish([Result("Stale", 1, "ms")], page)
    results = [
        Result("Delay", 6.04, "ms", at_most=6, subject="pi"),
        Result("Rate", 41234.5, "/s", at_least=40_000, compared={"bare": 0.5}, compared_unit="x"),
    ]

    report.publish(results, page)

    text = page.read_text()
    assert "| Delay, pi | 6.04 ms | at most 6 | 6 | **missed** |  |\n" in text
    assert "| Rate | 41,234 /s | at least 40,000 | 40,000 | met | bare 0.5 x |\n" in text
    assert "Stale" not in text
    assert "## Method" in text
