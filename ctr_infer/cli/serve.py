"""`ctr-serve`."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ctr_infer.cli.command import run_command
from ctr_infer.errors import InputError
from ctr_infer.limits import CANDIDATES, MAX_CANDIDATES


def command(
    bundle: Annotated[Path, Argument(metavar="BUNDLE", help="A folder from ctr-export.")],
    rank_with: Annotated[
        Path | None, Option(metavar="BUNDLE", help="A ranker, which adds POST /recommend.")
    ] = None,
    candidates: Annotated[
        int, Option(metavar="N", min=1, max=MAX_CANDIDATES // 2, help="For the ranker.")
    ] = CANDIDATES,
    watch: Annotated[
        bool, Option("--watch", help="Reload when a folder changes, as on SIGHUP.")
    ] = False,
    max_wait: Annotated[
        float,
        Option(metavar="SECONDS", min=0.01, max=86400, help="In the queue, before a 503."),
    ] = 0.5,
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
    if rank_with is None and candidates != CANDIDATES:
        raise InputError("--candidates goes with --rank-with")
    try:
        from ctr_infer.serving.server import serve
    except ModuleNotFoundError as error:
        raise InputError(
            f"{error.name} is not installed. Install the serve extra: "
            "pip install '.[serve]' in ctr-infer's source folder"
        ) from None
    serve(
        [bundle, rank_with] if rank_with else [bundle],
        host=host,
        port=port,
        workers=workers,
        threads=threads,
        device=device,
        candidates=candidates,
        max_wait=max_wait,
        watch=watch,
        announce=partial(print, flush=True),
    )


def main(arguments: Sequence[str] | None = None) -> None:
    run_command("ctr-serve", command, arguments)


if __name__ == "__main__":
    main()
