"""Tables as Markdown and LaTeX. Every cell stays text, whatever a name may look like."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import groupby

from defectbench.benchmark.results.display import Column, Grid
from defectbench.runtime.hashing import digest

_LATEX = {
    **{character: "\\" + character for character in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "]": "{]}", "*": "{*}", "±": r"$\pm$"},
    **{"↑": r"$\uparrow$", "↓": r"$\downarrow$"},
}


def markdown(grid: Grid) -> str:
    """A table in GitHub's flavour, with its title above and its notes below."""
    header = [_markdown_text(heading) for heading in grid.header]
    rows = _rows(grid.columns, _markdown_text, bold="**{}**".format)
    body = "\n".join("| " + " | ".join(line) + " |" for line in [header, ["---"] * len(header), *rows])
    return f"**{_markdown_text(grid.title)}**\n\n{body}\n\n{_markdown_text(' '.join(grid.notes))}\n"


def latex(grid: Grid) -> str:
    """Needs the packages booktabs and graphicx. A table too wide for the page is scaled down to its width."""

    def named(text: str) -> str:
        return grid.paper_names.get(text, text)

    columns = [
        replace(column, name=named(column.name), group=named(column.group), cells=list(map(named, column.cells)))
        for column in grid.columns
    ]
    caption = _latex_text(f"{grid.title}. {' '.join(grid.notes)}")
    lines = [
        r"\begin{table}",
        r"\centering\footnotesize\setlength{\tabcolsep}{4pt}",
        rf"\caption{{{caption}}}",
        rf"\label{{tab:defectbench-{digest(grid.title, grid.header, grid.rows)[:6]}}}",
        r"\smallskip",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        _tabular(columns) + "}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def blocks(grid: Grid, width: int) -> Iterator[list[Column]]:
    """The columns in runs of about `width` characters, each with the label columns first."""
    labels = [column for column in grid.columns if column.is_label]
    room = max(width - _width(labels), width // 2)
    block: list[Column] = []
    for _, members in groupby((c for c in grid.columns if not c.is_label), key=lambda c: c.group or c.name):
        group = list(members)
        for piece in [group] if _width(group) <= room else [[column] for column in group]:
            if block and _width(block + piece) > room:
                yield labels + block
                block = []
            block += piece
    yield labels + block


def _width(columns: list[Column]) -> int:
    width = 0
    for group, members in groupby(columns, key=lambda column: column.group):
        width += max(len(group) + 2, sum(2 + max(map(len, [column.name, *column.cells])) for column in members))
    return width


def _tabular(columns: list[Column]) -> str:
    alignment = "".join("l" if column.is_label else "c" for column in columns)
    lines = [rf"\begin{{tabular}}{{{alignment}}}", r"\toprule"]
    if any(column.group for column in columns):
        headings, rules, first = [], [], 1
        for group, members in groupby(columns, key=lambda column: column.group):
            span = len(list(members))
            headings.append(rf"\multicolumn{{{span}}}{{c}}{{{_latex_text(group)}}}")
            if group:
                rules.append(rf"\cmidrule(lr){{{first}-{first + span - 1}}}")
            first += span
        lines += [" & ".join(headings) + r" \\", " ".join(rules)]
    lines += [" & ".join(_latex_text(column.name) for column in columns) + r" \\", r"\midrule"]
    lines += [" & ".join(row) + r" \\" for row in _rows(columns, _latex_text, bold=r"\textbf{{{}}}".format)]
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}"])


def _rows(columns: list[Column], text: Callable[[str], str], bold: Callable[[str], str]) -> list[list[str]]:
    return [
        [bold(text(column.cells[row])) if row in column.bold else text(column.cells[row]) for column in columns]
        for row in range(len(columns[0].cells))
    ]


def _markdown_text(cell: str) -> str:
    return re.sub(r"([\\`*\[\]<>|&~$!#]|(?<![^\W_])_|_(?![^\W_]))", r"\\\1", " ".join(cell.split()))


def _latex_text(cell: str) -> str:
    return " ".join(cell.split()).translate(str.maketrans(_LATEX))
