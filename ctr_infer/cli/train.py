"""`ctr-train`."""

from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

from typer import Option

from ctr_infer.cli.command import comma_separated, run_command
from ctr_infer.cli.flags import TrainingFlags, with_training_flags
from ctr_infer.cli.model_list import model_list, settings_help
from ctr_infer.cli.terminal import Terminal
from ctr_infer.reporter import SILENT
from ctr_infer.storage.manifest import RUN


@with_training_flags
def command(
    flags: TrainingFlags,
    out: Annotated[Path | None, Option(metavar="RUN", help="By default ./MODEL-run.")] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace an earlier run.")] = False,
    list_models: Annotated[bool, Option("--list", help="Describe the models, and stop.")] = False,
) -> None:
    """Train a model and keep its best epoch.

    With --model A,B,C or --model all, train each on the same rows and compare them. Their runs
    go into one folder, by default ./runs. Under torchrun, the processes train each model together.
    """
    if list_models:
        print(model_list(), end="")
        return
    config = flags.configuration()

    from ctr_infer.cli.summary import print_comparison, print_summary
    from ctr_infer.training import process_group
    from ctr_infer.training.comparison import ALL, compare
    from ctr_infer.training.job import Job

    with (
        process_group.joined(),
        Terminal() if process_group.is_rank_zero() else nullcontext(SILENT) as reporter,
    ):
        if several := config.model == ALL or "," in config.model:
            out = out or Path("runs")
            manifests = compare(
                ALL if config.model == ALL else comma_separated(config.model),
                out,
                config.data,
                settings=config.settings,
                options=config.options,
                overwrite=overwrite,
                reporter=reporter,
            )
        else:
            job = Job(config, out, overwrite, reporter)
            job.run()
            out = job.out
        if not process_group.is_rank_zero():
            return
    if several:
        print(f"Wrote each model's run to {out / 'MODEL'}")
        print_comparison(list(manifests.values()))
    else:
        print_summary(RUN.read(out))
        print(f"Wrote the run {out}")


def main(arguments: Sequence[str] | None = None) -> None:
    run_command("ctr-train", command, arguments, epilog=settings_help(arguments))


if __name__ == "__main__":
    main()
