"""`ctr-export`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from typer import Option

from ctr_infer.cli.command import run_command
from ctr_infer.cli.flags import TrainingFlags, settings_help, with_training_flags
from ctr_infer.cli.summary import print_summary
from ctr_infer.cli.terminal import Terminal
from ctr_infer.errors import InputError
from ctr_infer.export.bundle import export_run, train_and_export
from ctr_infer.export.precision import Precision
from ctr_infer.training.run import Run, load_run


@with_training_flags
def command(
    flags: TrainingFlags,
    checkpoint: Annotated[Path | None, Option(metavar="RUN", help="A finished run.")] = None,
    out: Annotated[Path | None, Option(metavar="BUNDLE", help="By default ./MODEL.")] = None,
    portable: Annotated[bool, Option("--portable", help="Standard operators only.")] = False,
    precision: Annotated[Precision, Option(help="int16 is faster, if exact to 1e-4.")] = "fp32",
    overwrite: Annotated[bool, Option("--overwrite", help="Replace an earlier bundle.")] = False,
) -> None:
    """Train a model, or take a finished run, and export it as a verified ONNX bundle."""
    with Terminal() as terminal:
        if checkpoint:
            run = _finished_run(checkpoint, flags)
            out = out or Path(run.manifest["model"])
            bundle = export_run(
                run,
                out,
                portable=portable,
                precision=precision,
                overwrite=overwrite,
                reporter=terminal,
            )
        else:
            job = flags.job()
            out = out or Path(job["model"])
            bundle = train_and_export(
                **job,
                out=out,
                portable=portable,
                precision=precision,
                overwrite=overwrite,
                reporter=terminal,
            )
    print_summary(bundle.manifest)
    errors = ", ".join(f"{way} {e:.1e}" for way, e in bundle.manifest["export_error"].items())
    print(f"Verified against PyTorch. Largest difference: {errors}.")
    print(f"Wrote the bundle {bundle.folder}")


def _finished_run(folder: Path, flags: TrainingFlags) -> Run:
    if idle := [flag for flag in flags.given() if flag != "--model"]:
        raise InputError(f"--checkpoint is already trained; leave out {', '.join(idle)}")
    run = load_run(folder)
    if flags.model not in (None, run.manifest["model"]):
        raise InputError(f"{folder} is a run of {run.manifest['model']}, not of {flags.model}")
    return run


def main(arguments: Sequence[str] | None = None) -> None:
    run_command("ctr-export", command, arguments, epilog=settings_help())


if __name__ == "__main__":
    main()
