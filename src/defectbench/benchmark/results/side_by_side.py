"""One figure of every method's first sample of each type, beside the real defect."""

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from defectbench.benchmark.results.charts import STYLE
from defectbench.benchmark.results.leaderboard import Table
from defectbench.datasets.imaging.sheets import CELL, read_column
from defectbench.evaluators.contract import SAMPLES
from defectbench.methods.registry import CUT_PASTE


@matplotlib.rc_context(STYLE)
def side_by_side(table: Table, category: str) -> Figure | None:
    """A row for each type. None if the records have no such pictures."""
    tiles, types = {}, []
    # Cut-paste goes first: all methods have the same draws, and its picture always shows the reference.
    for entry in sorted(table.entries, key=lambda entry: entry.family != CUT_PASTE):
        for record in entry.records:
            path = record.picture(record.figures.get(SAMPLES, ""))
            is_wanted = (record.category, record.seed) == (category, table.seeds[0])
            if path and is_wanted and len(own := read_column(path)) == len(record.references):
                tiles[entry.name], types = own, sorted(record.references)
    if not tiles:
        return None
    columns = {"real reference": [tile[:, :CELL] for tile in next(iter(tiles.values()))]}
    columns |= {name: [tile[:, CELL : 2 * CELL] for tile in own] for name, own in tiles.items()}
    figure = Figure((1.3 * len(columns) + 0.3, 1.3 * len(types) + 0.5), layout="compressed")
    grid = figure.subplots(len(types), len(columns), squeeze=False)
    for (row, column), axes in np.ndenumerate(grid):
        name = list(columns)[column]
        axes.imshow(columns[name][row], interpolation="none")
        axes.set(xticks=[], yticks=[], frame_on=False)
        axes.set_title("" if row else name.replace("[", "\n[").replace(",", ",\n"), fontsize=8)
        axes.set_ylabel("" if column else types[row], fontsize=8)
    return figure
