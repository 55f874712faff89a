"""`ctr-export`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import ctr_infer
from ctr_infer.cli.command import run_command
from ctr_infer.cli.flags import TrainingFlags, with_training_flags
from ctr_infer.cli.model_list import settings_help
from ctr_infer.cli.terminal import Terminal
from ctr_infer.errors import InputError
from ctr_infer.export.choices import USUAL_ROOT, EmbeddingPrecision, Precision
from ctr_infer.storage.manifest import RUN, Manifest


@with_training_flags
def command(
    flags: TrainingFlags,
    checkpoint: Annotated[Path | None, Option(metavar="RUN", help="A finished run.")] = None,
    out: Annotated[Path | None, Option(metavar="BUNDLE", help="By default ./MODEL.")] = None,
    keep_run: Annotated[
        Path | None, Option(metavar="RUN", help="Keep the run too, for a later --init-from.")
    ] = None,
    portable: Annotated[bool, Option("--portable", help="Standard operators only.")] = False,
    precision: Annotated[Precision, Option(help="int16 is faster, if exact to 1e-4.")] = "fp32",
    embedding_precision: Annotated[
        EmbeddingPrecision, Option(help="Store the tables in a half or under a third of the bytes.")
    ] = "fp32",
    raw_ids: Annotated[bool, Option("--raw-ids", help="model.onnx takes ids as strings.")] = False,
    triton: Annotated[
        Path | None, Option(metavar="DIR", help="Also add the model to this Triton repository.")
    ] = None,
    triton_root: Annotated[
        str | None, Option(metavar="PATH", help=f"DIR inside the server. By default {USUAL_ROOT}.")
    ] = None,
    triton_gpu: Annotated[bool, Option("--triton-gpu", help="Triton runs it on GPUs.")] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace an earlier bundle.")] = False,
) -> None:
    """Train a model, or take a finished run, and export it as a verified ONNX bundle."""
    how: dict[str, Any] = {
        "portable": portable,
        "precision": precision,
        "embedding_precision": embedding_precision,
        "raw_ids": raw_ids,
        "triton": triton,
        "triton_root": triton_root,
        "triton_gpu": triton_gpu,
        "overwrite": overwrite,
    }
    if checkpoint and keep_run:
        raise InputError("--checkpoint is a run that is already kept; leave out --keep-run")
    config = None if checkpoint else flags.configuration()
    with Terminal() as terminal:
        if config:
            bundle = ctr_infer.train_and_export(
                config.model,
                out,
                config.data,
                settings=config.settings,
                options=config.options,
                keep_run=keep_run,
                reporter=terminal,
                **how,
            )
        else:
            run = _finished_run(Path(str(checkpoint)), flags)
            bundle = ctr_infer.export_run(
                run, out or run.manifest["model"], reporter=terminal, **how
            )

    from ctr_infer.cli.summary import print_summary
    from ctr_infer.export.retrieval.index import describe_index

    print_summary(bundle.manifest)
    if embedding_precision != "fp32":
        print(_rounding(bundle.manifest))
    if "index" in bundle.manifest:
        print(describe_index(bundle.manifest["index"]))
    errors = ", ".join(f"{way} {e:.1e}" for way, e in bundle.manifest["export_error"].items())
    print(f"Verified against PyTorch. Largest difference: {errors}.")
    print(f"Wrote the bundle {bundle.folder}")
    if keep_run:
        print(f"Wrote the run {keep_run}")
    if triton:
        print(
            f"Wrote the Triton model {triton / bundle.folder.resolve().name}. "
            f"The server must find {triton} at {triton_root or USUAL_ROOT}."
        )


def _rounding(manifest: Manifest) -> str:
    if not (tables := manifest.get("embeddings")):
        return "The model has no embedding table, so nothing was rounded."
    if "users" in tables:
        kept = tables["overlap@10"]
        effect = f"{tables['users']:,} validation users keep {kept:.1%} of their ten best items"
    elif tables["auc"] is None:
        effect = "The validation sample has only one label, and so no AUC"
    else:
        aucs = f"{tables['fp32_auc']:.5f} to {tables['auc']:.5f}"
        effect = f"On {tables['rows']:,} validation rows, AUC goes from {aucs}"
    return (
        f"The {manifest['embedding_precision']} tables take {tables['bytes']:,} bytes, "
        f"{tables['fp32_bytes'] / tables['bytes']:.1f}x less than in fp32. {effect}."
    )


def _finished_run(folder: Path, flags: TrainingFlags) -> "ctr_infer.Run":
    if idle := [flag for flag in flags.given() if flag != "--model"]:
        raise InputError(f"--checkpoint is already trained; leave out {', '.join(idle)}")
    if flags.model not in (None, model := RUN.read(folder)["model"]):
        raise InputError(f"{folder} is a run of {model}, not of {flags.model}")
    return ctr_infer.load_run(folder)


def main(arguments: Sequence[str] | None = None) -> None:
    run_command("ctr-export", command, arguments, epilog=settings_help(arguments))


if __name__ == "__main__":
    main()
