"""Tables in the terminal. Every cell is plain text, whatever markup a name may look like."""

from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text


def print_table(title: str, header: Sequence[str], rows: Sequence[Sequence[str]], notes: Sequence[str] = ()) -> None:
    console = Console()
    if not console.is_terminal:
        console.width = 240
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for name in header:
        table.add_column(Text(name), overflow="fold")
    for row in rows:
        table.add_row(*map(Text, row))
    console.print(Text(f"\n{title}", style="bold"), soft_wrap=True)
    console.print(table)
    if notes:
        console.print(Text(" ".join(notes), style="dim"), soft_wrap=True)
