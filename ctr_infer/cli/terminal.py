"""What the commands show while they work. rich loads only then, as it would slow `--help`."""

import sys
from typing import Self

from ctr_infer.reporter import Reporter
from ctr_infer.schema import Schema

UNLIMITED = 10_000  # a line width: text for a pipe or a narrow window is never cut


class Terminal(Reporter):
    """Findings and a line for each epoch always; a progress bar only if someone is watching."""

    def __init__(self) -> None:
        from rich.console import Console
        from rich.progress import (
            BarColumn,
            Progress,
            TaskProgressColumn,
            TextColumn,
            TimeElapsedColumn,
        )

        self._watched = sys.stderr.isatty()
        self._progress = Progress(
            TextColumn("{task.description}"),
            BarColumn(),
            TaskProgressColumn(),
            TimeElapsedColumn(),
            console=Console(stderr=True, soft_wrap=True),
            transient=True,
            redirect_stdout=sys.stdout.isatty(),
        )
        self._task = self._progress.add_task("Starting", total=None)

    def __enter__(self) -> Self:
        if self._watched:
            self._progress.start()
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if self._watched:
            self._progress.stop()
        for advice in getattr(error, "__notes__", ()):
            self.note(advice)

    def schema(self, schema: Schema) -> None:
        rows = [
            [each.name, each.role, each.kind, f"{each.size:,}" if each.size else ""]
            for each in schema.columns
        ]
        keys = {key: getattr(schema, key) for key in ("user", "item", "time", "label", "weight")}
        named = ", ".join(f"{key}: {name}" for key, name in keys.items() if name)
        print(f"Read as {schema.layout} ({named})")
        print_table(["column", "role", "kind", "table rows"], rows, text_columns=3)

    def note(self, text: str) -> None:
        print(text, file=sys.stderr)

    def begin(self, task: str, rows: int | None = None) -> None:
        self._progress.remove_task(self._task)
        self._task = self._progress.add_task(task, total=rows)

    def advance(self, rows: int) -> None:
        self._progress.advance(self._task, rows)

    def milestone(self, text: str) -> None:
        self.note(text)


def print_table(header: list[str], rows: list[list[str]], *, text_columns: int = 1) -> None:
    """On stdout. Columns after the first `text_columns` hold numbers, and align on the right."""
    from rich.console import Console
    from rich.table import Table

    table = Table(box=None)
    for index, title in enumerate(header):
        table.add_column(title, justify="left" if index < text_columns else "right")
    for row in rows:
        table.add_row(*row)
    # A column's name is the user's text, never markup.
    console = Console(width=UNLIMITED, markup=False, emoji=False)
    with console.capture() as capture:
        console.print(table)
    print(capture.get())
