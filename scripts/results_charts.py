"""The charts that the README and docs/scores.md take from the published records."""

import matplotlib
from matplotlib.figure import Figure
from results_text import MAIN, MODELS, curves, name_of

from defectbench.benchmark.results.charts import COLOURS, STYLE, saved
from defectbench.benchmark.results.leaderboard import Table
from defectbench.methods.registry import REAL_ONLY


@matplotlib.rc_context(STYLE)
def gains_chart(table: Table) -> Figure:
    """A panel for each trained model, with each method's gain and its interval."""
    entries = [entry for entry in table.entries[::-1] if entry is not table.rival]
    figure = Figure((10, 1.1 + 0.34 * len(entries)), layout="constrained")
    for axes, measure in zip(figure.subplots(1, len(table.shown), sharey=True), table.shown, strict=True):
        for row, entry in enumerate(entries):
            gain = table.gain(entry, REAL_ONLY, measure)
            colour = COLOURS.get(gain.verdict, "#666")
            axes.errorbar(gain.mean, row, xerr=gain.high - gain.mean, fmt="o", capsize=3, color=colour)
            label = f"{gain.mean:+z.1f}".replace("-", "−") + (f" {gain.verdict}" if gain.verdict in COLOURS else "")
            axes.text(gain.mean, row + 0.2, label, ha="center", fontsize=8, color=colour)
        axes.axvline(0, color="#bbb", linewidth=1, zorder=0)
        axes.set_yticks(range(len(entries)), [name_of(table, entry) for entry in entries])
        axes.set(xlabel=f"gain in {MAIN[measure.metric.name]} over {REAL_ONLY}", ylim=(-0.5, len(entries) - 0.3))
        axes.set_title(f"The {MODELS[measure.metric.name]}:\n{measure.model}", fontsize=9, loc="left")
    return figure


@matplotlib.rc_context(STYLE)
def shots_chart(tables: list[Table]) -> Figure:
    """Pixel AP against the number of real defects, with its interval over the seeds."""
    shots, scores = [table.shots for table in tables], curves(tables)
    axes = Figure((5.6, 3.4), layout="constrained").subplots()
    for number, (method, own) in enumerate(scores.items()):
        places = [count * 1.02 ** (number - 1) for count in shots]  # apart, so that no interval hides another
        halves = [score.high - score.mean for score in own]
        axes.errorbar(places, [score.mean for score in own], halves, fmt="o-", capsize=3, linewidth=1, label=method)
    axes.set(xscale="log", xlabel="real defects of each type", ylabel="pixel AP")
    axes.set_xticks(shots, list(map(str, shots)))
    axes.minorticks_off()
    axes.set_title(tables[0].lead.model, fontsize=9, loc="left")
    axes.legend(frameon=False, loc="lower right")
    return axes.figure


def as_svg(figure: Figure) -> str:
    """With its words as text, so that they can be searched and compared."""
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        return saved(figure, "svg").decode()
