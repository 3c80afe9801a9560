"""Results as a Markdown table, and their place in docs/performance.md."""

import os
import platform
import re
from pathlib import Path

import psutil

_SECTION = re.compile(r"(?<=<!-- results -->\n).*(?=<!-- end of results -->)", re.DOTALL)
_HEADINGS = ("Measure", "Result", "Target", "Verdict", "From")
_VERDICTS = {True: "met", False: "**missed**", None: ""}


def figure(value):
    """Three significant digits, or a whole number."""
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


def publish(results, page):
    """Replaces the marked section of the page."""
    section = f"Measured on {machine()}.\n\n{table(results)}"
    page.write_text(_SECTION.sub(lambda _: section, page.read_text()))
