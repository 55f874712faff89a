"""Writes a CSV file of results so that it appears whole or not at all, and runs nothing."""

import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from ctr_infer.errors import InputError
from ctr_infer.storage.staging import locked_partial

_NEEDS_QUOTES = re.compile(r'[,;\t"\r\n]')
_FORMULA = re.compile(r"(?![+-]?\d+(\.\d+)?([eE][+-]?\d+)?\Z)[=+\-@\t\r]")


@contextmanager
def result_file(
    out: str | Path, header: str, inputs: Iterable[object], *other_headers: str
) -> Iterator[tuple[TextIO, Path]]:
    """The file, with its header written, and a scratch folder on the same disk.

    It replaces a file with the same header, or with one of the others.
    """
    out = Path(out).resolve()
    paths = [Path(each) for each in inputs if isinstance(each, str | Path)]
    _check_replaceable(out, (header, *other_headers), paths)
    with locked_partial(out) as work:
        try:
            shutil.rmtree(scratch := work / "scratch", ignore_errors=True)  # a killed process's
            draft = work / "results"  # no suffix, so that no glob of the inputs can match it
            with draft.open("w", encoding="utf-8", newline="") as file:
                file.write(f"{header}\n")
                yield file, scratch
            draft.replace(out)
        finally:
            shutil.rmtree(work)


def _check_replaceable(out: Path, headers: tuple[str, ...], inputs: list[Path]) -> None:
    """Earlier results can be made again, so they give way. No other contents do."""
    if not out.exists():
        return
    if any(each.exists() and out.samefile(each) for each in inputs):
        raise InputError(f"{out} is also an input; choose another --out")
    if out.is_file():
        with out.open(encoding="utf-8", errors="replace") as file:
            if file.readline(max(map(len, headers)) + 1) in ("", *(f"{x}\n" for x in headers)):
                return
    raise InputError(f"{out} exists and holds something else; remove it or choose another --out")


class Cells(dict[str, str]):
    """Users' text as cells of a CSV file. Those that are asked for by index are remembered."""

    def __init__(self) -> None:
        self._marked, self._example = 0, ""

    def __missing__(self, text: str) -> str:
        return self.setdefault(text, self.of(text))

    def of(self, text: str) -> str:
        if _FORMULA.match(text):  # a spreadsheet would run `=1+1`
            self._marked, self._example = self._marked + 1, self._example or text
            text = f"'{text}"
        return '"{}"'.format(text.replace('"', '""')) if _NEEDS_QUOTES.search(text) else text

    @property
    def note(self) -> str | None:
        if not self._marked:
            return None
        return (
            f"Values that a spreadsheet would run, such as {self._example!r:.60}, are written "
            f"after an apostrophe: {self._marked:,}. Remove it before joining on them."
        )
