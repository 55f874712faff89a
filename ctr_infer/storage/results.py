"""Writes a CSV file of results so that it appears whole or not at all."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TextIO

from ctr_infer.errors import InputError


@contextmanager
def result_file(
    out: str | Path, header: str, inputs: Iterable[str | Path | None]
) -> Iterator[tuple[TextIO, Path]]:
    """The file, with its header written, and a scratch folder on the same disk."""
    out = Path(out).resolve()
    _check_replaceable(out, header, [Path(each) for each in inputs if each])
    out.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(".partial", f"{out.name}.", out.parent) as work:
        draft = Path(work, "results")  # no suffix, so that no glob of the inputs can match it
        with draft.open("w", encoding="utf-8", newline="") as file:
            file.write(f"{header}\n")
            yield file, Path(work, "data")
        draft.replace(out)


def _check_replaceable(out: Path, header: str, inputs: list[Path]) -> None:
    """Earlier results can be made again, so they give way. No other contents do."""
    if not out.exists():
        return
    if any(each.exists() and out.samefile(each) for each in inputs):
        raise InputError(f"{out} is also an input; choose another --out")
    if out.is_file():
        with out.open(encoding="ascii", errors="replace") as file:
            if file.readline(100) in ("", f"{header}\n"):
                return
    raise InputError(f"{out} exists and holds something else; remove it or choose another --out")
