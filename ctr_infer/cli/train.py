"""`ctr-train`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from typer import Option

from ctr_infer.cli.command import run_command
from ctr_infer.cli.flags import TrainingFlags, settings_help, with_training_flags
from ctr_infer.cli.summary import print_summary
from ctr_infer.cli.terminal import Terminal
from ctr_infer.training.job import train


@with_training_flags
def command(
    flags: TrainingFlags,
    out: Annotated[Path | None, Option(metavar="RUN", help="By default ./MODEL-run.")] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace an earlier run.")] = False,
) -> None:
    """Train a model and keep its best epoch."""
    out = out or Path(f"{flags.model}-run")
    with Terminal() as terminal:
        run = train(**flags.job(), out=out, overwrite=overwrite, reporter=terminal)
    print_summary(run.manifest)
    print(f"Wrote the run {run.folder}")


def main(arguments: Sequence[str] | None = None) -> None:
    run_command("ctr-train", command, arguments, epilog=settings_help())


if __name__ == "__main__":
    main()
