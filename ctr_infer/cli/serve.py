"""`ctr-serve`."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ctr_infer.cli.command import run_command
from ctr_infer.errors import InputError


def command(
    bundle: Annotated[Path, Argument(metavar="BUNDLE", help="A folder from ctr-export.")],
    host: Annotated[
        str, Option(metavar="ADDRESS", help="0.0.0.0 lets in other machines, with no password.")
    ] = "127.0.0.1",
    port: Annotated[int, Option(metavar="N", min=0, max=65535, help="0 picks a free one.")] = 8000,
    workers: Annotated[
        int, Option(metavar="N", min=1, max=256, help="Processes, each with a copy of the model.")
    ] = 1,
    threads: Annotated[int, Option(metavar="N", min=1, max=256, help="For each request.")] = 1,
    device: Annotated[str, Option(metavar="NAME", help="cpu, cuda or cuda:N.")] = "cpu",
) -> None:
    """Serve a bundle over HTTP: JSON with raw ids, and the Open Inference Protocol."""
    try:
        from ctr_infer.serving.server import serve
    except ModuleNotFoundError as error:
        raise InputError(
            f"{error.name} is not installed. Install the serve extra: "
            "pip install '.[serve]' in ctr-infer's source folder"
        ) from None
    serve(
        bundle,
        host=host,
        port=port,
        workers=workers,
        threads=threads,
        device=device,
        announce=partial(print, flush=True),
    )


def main(arguments: Sequence[str] | None = None) -> None:
    run_command("ctr-serve", command, arguments)


if __name__ == "__main__":
    main()
