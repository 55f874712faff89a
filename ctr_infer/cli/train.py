"""`ctr-train`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from typer import Option

from ctr_infer.cli.command import run_command
from ctr_infer.cli.flags import (
    TrainingFlags,
    comma_separated,
    describe_models,
    settings_help,
    with_training_flags,
)
from ctr_infer.cli.summary import print_comparison, print_summary
from ctr_infer.cli.terminal import Terminal
from ctr_infer.training.comparison import ALL, compare
from ctr_infer.training.job import train


@with_training_flags
def command(
    flags: TrainingFlags,
    out: Annotated[Path | None, Option(metavar="RUN", help="By default ./MODEL-run.")] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace an earlier run.")] = False,
    list_models: Annotated[bool, Option("--list", help="Describe the models, and stop.")] = False,
) -> None:
    """Train a model and keep its best epoch.

    With --model A,B,C or --model all, train each on the same rows and compare them. Their runs
    go into one folder, by default ./runs.
    """
    if list_models:
        print("\n\n".join(describe_models()))
        return
    job = flags.job()
    model = job.pop("model")
    if model == ALL or "," in model:
        models, out = ALL if model == ALL else comma_separated(model), out or Path("runs")
        with Terminal() as terminal:
            manifests = compare(models, out, **job, overwrite=overwrite, reporter=terminal)
        print(f"Wrote each model's run to {out / 'MODEL'}")
        print_comparison(list(manifests.values()))
    else:
        out = out or Path(f"{model}-run")
        with Terminal() as terminal:
            run = train(model, out, **job, overwrite=overwrite, reporter=terminal)
        print_summary(run.manifest)
        print(f"Wrote the run {run.folder}")


def main(arguments: Sequence[str] | None = None) -> None:
    run_command("ctr-train", command, arguments, epilog=settings_help())


if __name__ == "__main__":
    main()
