"""Says what a tool call or an approval acts on, in the same terms for every engine."""

import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from omniloop import v1
from omniloop.content.text import well_formed
from omniloop.kit import reports
from omniloop.kit.confinement import no_links
from omniloop.kit.confinement.paths import real_forms, resolve
from omniloop.kit.driver import Approval
from omniloop.kit.native import diff_of
from omniloop.limits import KIB, MAX_PATH_BYTES

# Comparing two texts can take the square of their size in time.
_MAX_COMPARED_BYTES = 100 * KIB


def completed_call(report: reports.Report, cwd: Path) -> reports.Report:
    """Gives a finished tool call its command and its real paths. Other reports stay as they are."""
    if isinstance(report, reports.InSubagent):
        return replace(report, report=completed_call(report.report, cwd))
    if not isinstance(report, reports.ToolCallDone):
        return report
    command, paths = report.command, report.paths
    if command is None:
        command = report.title if report.kind == v1.TOOL_KIND_SHELL else ""
    if paths is None:
        names_a_file = report.title and report.kind in (v1.TOOL_KIND_READ, v1.TOOL_KIND_EDIT)
        paths = [report.title] if names_a_file else []
    named = (cwd / os.path.expanduser(well_formed(it).replace("\0", "")) for it in paths)  # noqa: PTH111
    fit = (path for path in named if len(str(path)) <= MAX_PATH_BYTES)
    return replace(report, command=command, paths=_real(fit))


def completed_approval(request: Approval, cwd: Path) -> Approval:
    """Gives an approval its real paths and its diff."""
    paths = _real(request.paths)
    return replace(
        request,
        paths=[*map(Path, paths)],
        cwd=Path(resolve(str(request.cwd or cwd))) if request.command else None,
        diff=request.diff or (_diff(request, paths[0]) if paths else ""),
    )


def _real(paths: Iterable[Path]) -> list[str]:
    return [*dict.fromkeys(real for path in paths for real in real_forms(well_formed(str(path))))]


def _diff(request: Approval, path: str) -> str:
    pairs = [(_text_in(path), request.edit)] if isinstance(request.edit, str) else request.edit
    lines: list[str] = []
    for old, new in pairs:
        if len(old) + len(new) <= _MAX_COMPARED_BYTES:
            compared = diff_of(path, _ended(old), _ended(new)).unified_diff
            lines += ("@@" if it.startswith("@@") else it for it in compared.split("\n")[2:-1])
        else:
            lines += [f"-{line}" for line in old.split("\n") if old]
            lines += [f"+{line}" for line in new.split("\n") if new]
    return "".join(f"{line}\n" for line in lines)


def _ended(text: str) -> str:
    return text and text.removesuffix("\n") + "\n"


def _text_in(path: str) -> str:
    with suppress(OSError), no_links.open_file(path) as file:
        return file.read(_MAX_COMPARED_BYTES).decode(errors="replace")
    return ""
