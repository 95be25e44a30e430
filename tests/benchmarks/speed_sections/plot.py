"""The plot of speed.py: speed-ups over gymnax, EnvPool and Python, on logarithmic axes."""

import statistics

import matplotlib
from matplotlib.figure import Figure

from speed_sections.tables import figure, over_envpool, over_gymnax, over_python

AHEAD, BEHIND, INK = "#2a6fb0", "#c8553d", "#444444"
STYLE = {
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
    # Text stays text, which keeps the file small, and the same figures give the same file.
    "svg.fonttype": "none",
    "svg.hashsalt": "speed",
}


def bars_from_one(draw, positions, ratios, **start):
    colors = [AHEAD if ratio >= 1 else BEHIND for ratio in ratios]
    draw(positions, [ratio - 1 for ratio in ratios], color=colors, **start)


def label_as_ratios(axis):
    axis.set_major_formatter(lambda value, _: f"{value:,g}x")
    axis.set_minor_locator(matplotlib.ticker.NullLocator())


def named_bars(axes, ratios):
    values = list(ratios.values())
    bars_from_one(axes.barh, list(ratios), values, left=1)
    for position, ratio in enumerate(values):
        axes.text(max(ratio, 1) * 1.08, position, f"{figure(ratio)}x", va="center", color=INK)
    axes.set(xscale="log", xlim=(min(*values, 1) * 0.8, max(*values, 5) * 2.5))
    axes.axvline(1, color=INK, linewidth=0.8)
    axes.invert_yaxis()
    axes.tick_params(axis="y", length=0)
    label_as_ratios(axes.xaxis)


def ranked_bars(axes, ratios):
    values = sorted(ratios.values(), reverse=True)
    bars_from_one(axes.bar, range(len(values)), values, bottom=1)
    median = statistics.median(values)
    axes.axhline(median, color=INK, linewidth=0.8, linestyle="--")
    axes.text(len(values) - 0.5, median * 1.2, f"median {figure(median)}x", ha="right", color=INK)
    axes.set(yscale="log", xticks=[], xlabel=f"{len(values)} published envs, fastest first")
    axes.margins(x=0.01)
    label_as_ratios(axes.yaxis)


def draw(results, path):
    """Write a panel for each comparison that `results` holds, or nothing if it holds none."""

    def rows(name):
        return results.get(name, {}).get("rows", {})

    panels = [
        ("Over gymnax", named_bars, over_gymnax(rows("classic") | rows("games"))),
        ("Over EnvPool", named_bars, over_envpool(rows("envpool"))),
        ("Over Python", ranked_bars, over_python(rows("corpus"))),
    ]
    panels = [panel for panel in panels if panel[2]]
    if not panels:
        return
    with matplotlib.rc_context(STYLE):
        plot = Figure(figsize=(3.7 * len(panels), 3.3), layout="constrained")
        plot.suptitle("gymjax's speed-up on one CPU core", x=0.01, ha="left", weight="bold")
        for index, (title, fill, ratios) in enumerate(panels, start=1):
            fill(plot.add_subplot(1, len(panels), index, title=title), ratios)
        plot.savefig(path, dpi=110, metadata={"Date": None})
