"""Writes results as a Markdown table, and puts that into docs/performance.md."""

import os
import platform
import re
from pathlib import Path

import psutil

from benchmarks.measure import BASELINE, REFERENCE_MS

_SECTION = re.compile(r"(?<=<!-- results -->\n).*(?=<!-- end of results -->)", re.DOTALL)
_HEADINGS = ("Measure", "Result", "Target", "Target here", "Verdict", "From")
_VERDICTS = {True: "met", False: "**missed**", None: ""}


def figure(value):
    """Rounds to three significant digits, or to a whole number."""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def cells(result):
    target = ""
    if result.at_most is not None:
        target = f"at most {figure(result.at_most)}"
    elif result.at_least is not None:
        target = f"at least {figure(result.at_least)}"
    compared = ", ".join(f"{name} {figure(value)}" for name, value in result.compared.items())
    origin = filter(None, [f"{compared} {result.compared_unit}".strip(), result.note])
    return (
        ", ".join(filter(None, [result.name, result.subject])),
        f"{figure(result.value)} {result.unit}".strip(),
        target,
        "" if result.bound is None else figure(result.bound),
        _VERDICTS[result.met],
        "; ".join(origin),
    )


def table(results):
    rows = [_HEADINGS, ["---"] * len(_HEADINGS), *map(cells, results)]
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def machine():
    processor = platform.machine()
    if (cpuinfo := Path("/proc/cpuinfo")).exists():
        named = re.search(r"model name\s*: (.+)", cpuinfo.read_text())
        processor = named[1] if named else processor
    return (
        f"{os.cpu_count()} cores ({processor}), {psutil.virtual_memory().total / 2**30:.0f} GiB, "
        f"{platform.system()}, Python {platform.python_version()}"
    )


def conditions(slowness):
    """Says which machine a run was on, and how its targets were scaled."""
    return (
        f"Measured on {machine()}.\n"
        f"The {BASELINE}'s round trip took {figure(slowness * REFERENCE_MS)} ms, and the targets "
        f'are stated for {REFERENCE_MS} ms.\nSo under "Target here", times are multiplied by '
        f"{slowness:.2f} and rates are divided by it. Ratios and sizes are not scaled.\n"
    )


def publish(results, page):
    """Replaces the marked section of the page."""
    section = f"{conditions(results[0].slowness)}\n{table(results)}"
    page.write_text(_SECTION.sub(lambda _: section, page.read_text()))
