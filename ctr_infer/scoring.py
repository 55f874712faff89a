"""Scores every row of a file with a bundle."""

from pathlib import Path
from tempfile import TemporaryDirectory

from ctr_infer.data import read_for_scoring
from ctr_infer.data.options import MEMORY
from ctr_infer.errors import InputError
from ctr_infer.reporter import SILENT, Reporter
from ctr_infer.runtime.ranker import Ranker
from ctr_infer.schema import SCORE

BATCH_ROWS = 1024
BATCH_EVENTS = 1 << 18  # so that long histories make batches shorter, not larger


def score_file(
    bundle: str | Path,
    path: str | Path,
    out: str | Path,
    *,
    history: str | Path | None = None,
    items: str | Path | None = None,
    users: str | Path | None = None,
    threads: int | None = None,
    device: str = "cpu",
    memory: float = MEMORY,
    reporter: Reporter = SILENT,
) -> int:
    """Writes the CSV file `out`, with one `score` per row of `path`, and returns their number.

    `history` is a log of earlier events, for rows that have no list columns. `items` and `users`
    join attributes, as in training. Beyond `memory` GB, the rows are sorted and joined on disk.
    `out` appears whole or not at all.
    """
    out = Path(out).resolve()
    _check_replaceable(out, [Path(each) for each in (path, history, items, users) if each])
    ranker = Ranker(bundle, threads=threads, device=device)
    encoding, names = ranker.bundle.encoding, ranker.bundle.input_names
    out.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(".partial", f"{out.name}.", out.parent) as work:
        reporter.begin("Reading the data")
        rows = read_for_scoring(
            path,
            encoding,
            names,
            Path(work, "data"),
            history=history,
            items=items,
            users=users,
            memory=memory,
        )
        for note in rows.notes:
            reporter.note(note)

        reporter.begin("Scoring", len(rows))
        draft = Path(work, "scores")  # no suffix, so that no glob of the inputs can match it
        with draft.open("w", encoding="ascii") as file:
            file.write(f"{SCORE}\n")
            for inputs in rows.batches(
                min(BATCH_ROWS, BATCH_EVENTS // encoding.schema.max_history)
            ):
                scores = ranker.score_encoded(inputs)
                file.writelines(f"{score:.9g}\n" for score in scores.ravel().tolist())
                reporter.advance(scores.size)
        draft.replace(out)
    return len(rows)


def _check_replaceable(out: Path, inputs: list[Path]) -> None:
    """Earlier scores can be made again, so they give way. No other contents do."""
    if not out.exists():
        return
    if any(each.exists() and out.samefile(each) for each in inputs):
        raise InputError(f"{out} is also an input; choose another --out")
    if out.is_file():
        with out.open(encoding="ascii", errors="replace") as file:
            if file.readline(100) in ("", f"{SCORE}\n"):
                return
    raise InputError(f"{out} exists and is not a file of scores; remove it or choose another --out")
