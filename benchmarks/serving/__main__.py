"""`python -m benchmarks.serving [PART]...`. The exit status is 1 if a target is missed."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from benchmarks.serving.memory import default_bundles, memory
from benchmarks.serving.overload import overload
from benchmarks.serving.reloads import reloads
from benchmarks.serving.throughput import start, throughput

Part = StrEnum("Part", "throughput start reloads overload memory")


def main(
    parts: Annotated[list[Part] | None, typer.Argument(help="By default, all.")] = None,
    bundle: Annotated[list[Path] | None, typer.Option(help="Two, for reloads.")] = None,
    requests: int = 20_000,
    times: Annotated[int, typer.Option(help="Reloads.")] = 100,
    seconds: Annotated[int, typer.Option(help="Of overload.")] = 60,
) -> None:
    def folder(place: int) -> Path:
        if bundle:
            return bundle[place]
        from benchmarks.trained import trained_bundle  # imports torch

        return trained_bundle(("dien", "din")[place]).folder

    runs = {
        Part.throughput: lambda: throughput(folder(0), requests),
        Part.start: lambda: start(folder(0)),
        Part.reloads: lambda: reloads((folder(0), folder(1)), times),
        Part.overload: lambda: overload(folder(0), seconds),
        Part.memory: lambda: memory(bundle or default_bundles()),
    }
    if missed := [part for part in parts or Part if not runs[part]()]:
        raise SystemExit(f"Missed a target: {', '.join(missed)}")


if __name__ == "__main__":
    typer.run(main)
