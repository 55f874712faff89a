"""How long work tells its caller what is going on. The library itself never prints."""

from ctr_infer.schema import Schema


class Reporter:
    """Ignores everything. Override the events that you want to show or log."""

    def schema(self, schema: Schema) -> None:
        """The data has been read, and this is how its columns were understood."""

    def note(self, text: str) -> None:
        """Something about the data or the result that the user should know."""

    def begin(self, task: str, rows: int | None = None) -> None:
        """A task starts, and the one before it is over."""

    def advance(self, rows: int) -> None:
        """That many more of the task's rows are done."""

    def milestone(self, text: str) -> None:
        """Progress that is worth a line of its own, such as an epoch's result."""


SILENT = Reporter()
