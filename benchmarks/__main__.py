"""Runs the measures: `python -m benchmarks --help`."""

import importlib
import json
import pkgutil
import signal
import tempfile
import time
from dataclasses import asdict, replace
from pathlib import Path

import click

from benchmarks import engines, report, router
from benchmarks.measure import BASELINE, REFERENCE_MS, Bench, Unsound
from benchmarks.model import ModelProcess
from tests.systems import ENGINES

_DOCS = Path(__file__).parents[1] / "docs"
# /tmp may be held in memory, where a commit would cost nothing.
_SCRATCH = "/var/tmp"
_BASELINE_MEASURE = "round-trip"


def _find_measures():
    modules = (
        importlib.import_module(found.name)
        for package in (engines, router)
        for found in pkgutil.iter_modules(package.__path__, f"{package.__name__}.")
    )
    return {
        module.__name__.rpartition(".")[2].replace("_", "-"): module
        for module in modules
        if hasattr(module, "run")
    }


MEASURES = _find_measures()
_LISTING = "\n".join(f"{name:15} {each.__doc__.splitlines()[0]}" for name, each in MEASURES.items())


@click.command(epilog=f"\b\n{_LISTING}")
@click.argument("names", nargs=-1, type=click.Choice(MEASURES), metavar="[MEASURE]...")
@click.option("--engine", "-e", multiple=True, type=click.Choice(ENGINES), help="Default: all.")
@click.option("--quick", is_flag=True, help="Only show that it works. The figures mean nothing.")
@click.option("--json", "json_file", type=click.File("w"), help="Also write the results here.")
@click.option("--publish", is_flag=True, help="Rewrite the table and the chart in docs/.")
@click.option(
    "--scratch",
    default=_SCRATCH,
    show_default=True,
    type=click.Path(exists=True, file_okay=False, resolve_path=True),
    help="A folder on the disk to measure.",
)
def main(names, engine, quick, json_file, publish, scratch):
    """Measures omniloop, and prints a table. A missed target is no error; lost text is.

    Every run begins with round-trip, by whose baseline the targets for times and rates are scaled.
    """
    if publish and (names or engine or quick):
        raise click.UsageError("--publish needs a whole run, with no MEASURE, --engine or --quick.")
    results, unsound, slowness = [], [], None
    with ModelProcess() as model:
        for name in dict.fromkeys([_BASELINE_MEASURE, *(names or MEASURES)]):
            started = time.monotonic()
            click.echo(f"{name} ...", err=True)
            with tempfile.TemporaryDirectory(prefix="omniloop-bench-", dir=scratch) as folder:
                try:
                    for result in MEASURES[name].run(
                        Bench(Path(folder), model, engine or ENGINES, quick)
                    ):
                        slowness = slowness or result.compared[BASELINE] / REFERENCE_MS
                        results.append(replace(result, slowness=slowness))
                        cells = filter(None, report.cells(results[-1]))
                        click.echo("  " + "  ".join(cells), err=True)
                except Unsound as problem:
                    unsound.append(f"{name}: {problem}")
            if slowness is None:
                raise click.ClickException(f"There is no baseline to judge by. {unsound[0]}")
            click.echo(f"  took {time.monotonic() - started:.0f} s", err=True)
    click.echo(f"\n{report.table(results)}\n{report.conditions(slowness)}", nl=False)
    if json_file:
        rows = [{**asdict(each), "bound": each.bound, "met": each.met} for each in results]
        json.dump({"machine": report.machine(), "results": rows}, json_file, indent=2)
    if unsound:
        raise click.ClickException("\n".join(unsound))
    if publish:
        from benchmarks import chart

        report.publish(results, _DOCS / "performance.md")
        chart.draw(results, _DOCS / "performance.svg")


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Or the peer's server would stay.
    main()
