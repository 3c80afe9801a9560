"""Draws the measures that compare omniloop with the bare engines as one picture."""

from collections import defaultdict

import matplotlib.pyplot as plt

from benchmarks.report import figure

_COLOURS = {"bare": "#9aa0a6", "omniloop": "#1a73e8", "sandbox-agent": "#e8a33d"}
_BETTER = {"ms": "less is better", "deltas/s": "more is better"}
_BAR = 0.27
# Text stays text, and the same results give the same file.
_STYLE = {"svg.fonttype": "none", "svg.hashsalt": "omniloop", "font.size": 9}


def draw(results, path):
    panels = defaultdict(list)
    for result in results:
        if result.subject and "bare" in result.compared:
            panels[result.name.partition(",")[0]].append(result)
    with plt.rc_context(_STYLE):
        picture, axes = plt.subplots(
            ncols=len(panels), figsize=(10, 3.4), sharey=True, squeeze=False, layout="constrained"
        )
        for panel, (title, rows) in zip(axes[0], panels.items(), strict=True):
            _draw_panel(panel, title, rows)
        axes[0][0].invert_yaxis()
        picture.legend(
            *axes[0][0].get_legend_handles_labels(),
            loc="outside lower center",
            ncols=len(_COLOURS),
            frameon=False,
        )
        picture.savefig(path, metadata={"Date": None, "Creator": None})


def _draw_panel(panel, title, rows):
    for place, (contender, colour) in enumerate(_COLOURS.items()):
        values = {
            index + (place - 0.5) * _BAR: row.compared[contender]
            for index, row in enumerate(rows)
            if contender in row.compared
        }
        if values:
            bars = panel.barh([*values], [*values.values()], _BAR, color=colour, label=contender)
            panel.bar_label(bars, fmt=figure, padding=2)
    unit = rows[0].compared_unit
    panel.set_title(f"{title}\n{unit}, {_BETTER[unit]}", loc="left")
    panel.set_yticks(range(len(rows)), [row.subject for row in rows])
    panel.set_xticks([])
    panel.margins(x=0.2)
    panel.spines[["top", "right", "bottom"]].set_visible(False)
