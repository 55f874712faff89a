"""`ctr-score`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import ctr_infer
from ctr_infer.cli.command import (
    comma_separated,
    interrupted_when_stopped,
    require_files,
    run_command,
)
from ctr_infer.cli.terminal import Terminal
from ctr_infer.data.options import MEMORY


def command(
    bundle: Annotated[Path, Argument(metavar="BUNDLE", help="A folder from ctr-export.")],
    file: Annotated[str, Argument(metavar="FILE", help="The rows to score.")],
    out: Annotated[Path, Option(metavar="FILE", help="A CSV, or .parquet.")] = Path("scores.csv"),
    keep: Annotated[str | None, Option(metavar="A,B", help="Columns to copy to --out.")] = None,
    history: Annotated[str | None, Option(metavar="LOG", help="The users' earlier events.")] = None,
    items: Annotated[str | None, Option(metavar="FILE", help="Attributes to join by item.")] = None,
    users: Annotated[str | None, Option(metavar="FILE", help="Attributes to join by user.")] = None,
    threads: Annotated[int | None, Option(metavar="N", help="By default, one per core.")] = None,
    device: Annotated[str, Option(metavar="NAME", help="cpu, cuda or cuda:N.")] = "cpu",
    memory: Annotated[float, Option(metavar="GB", help="Larger files are read on disk.")] = MEMORY,
) -> None:
    """Write one score for each row of a file, in the file's order."""
    require_files(file, items, users)
    with Terminal() as terminal:
        count = ctr_infer.score_file(
            bundle,
            file,
            out,
            keep=comma_separated(keep or ""),
            history=history,
            items=items,
            users=users,
            threads=threads,
            device=device,
            memory=memory,
            reporter=terminal,
        )
    print(f"Wrote {count:,} scores to {out}")


def main(arguments: Sequence[str] | None = None) -> None:
    with interrupted_when_stopped():
        run_command("ctr-score", command, arguments)


if __name__ == "__main__":
    main()
