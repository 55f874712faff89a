"""`ctr-index`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ctr_infer.cli.command import require_files, run_command
from ctr_infer.cli.terminal import Terminal


def command(
    bundle: Annotated[Path, Argument(metavar="BUNDLE", help="A two-tower bundle.")],
    items: Annotated[str, Option(metavar="FILE", help="Every item on offer, with its attributes.")],
    out: Annotated[Path | None, Option(metavar="BUNDLE", help="By default, BUNDLE.")] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace an earlier bundle.")] = False,
) -> None:
    """Give a two-tower bundle an updated catalogue, with no retraining."""
    require_files(items)

    from ctr_infer.export.retrieval.index import describe_index
    from ctr_infer.export.retrieval.reindex import reindex

    with Terminal() as terminal:
        updated = reindex(bundle, items, out, overwrite=overwrite, reporter=terminal)
    print(describe_index(updated.manifest["index"]))
    print(f"Wrote the bundle {updated.folder}")


def main(arguments: Sequence[str] | None = None) -> None:
    run_command("ctr-index", command, arguments)


if __name__ == "__main__":
    main()
