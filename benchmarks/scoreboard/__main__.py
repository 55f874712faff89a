"""`python -m benchmarks.scoreboard [ROW]...`, on the folders in CTR_TEST_DATA."""

import json
import sys
from collections.abc import Iterator, Sequence
from enum import StrEnum
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

import typer
from threadpoolctl import threadpool_limits

import ctr_infer
from benchmarks.report import CODE, real_data
from benchmarks.scoreboard.rows import ROWS
from benchmarks.scoreboard.tables import Results, print_comparison, print_scoreboard

Name = StrEnum("Name", {name: name for name in ROWS})


def main(
    rows: Annotated[list[Name] | None, typer.Argument(help="By default, all.")] = None,
    quick: Annotated[bool, typer.Option(help="Fewer rows, and a share of their users.")] = False,
    seeds: Annotated[int, typer.Option(min=0, help="How many, counting from seed 0.")] = 1,
    baselines: bool = True,
    file: Annotated[
        Path | None,
        typer.Option("--json", help="Keeps the results. One from this same code is carried on."),
    ] = None,
    compare: Annotated[
        tuple[Path, Path] | None,
        typer.Option(exists=True, help="Only print what changed between two such files."),
    ] = None,
) -> None:
    """Trains the default models, and judges their bundles on later rows beside baselines."""
    if compare:
        before, after = (json.loads(each.read_text()) for each in compare)
        if before["quick"] != after["quick"]:
            raise SystemExit("Only one of those is the quick form, so their rows differ.")
        return print_comparison(before["results"], after["results"])

    board: dict[str, Any] = {"code": CODE, "quick": quick, "results": []}
    if file and file.exists():
        board = json.loads(file.read_text())
        if (board["code"], board["quick"]) != (CODE, quick):
            raise SystemExit(f"{file} is from other code, or the other form; name a new file.")
    print(f"Judging {Path(ctr_infer.__file__).parent}", file=sys.stderr)
    names = rows or [name for name, row in ROWS.items() if row.quick or not quick]
    turns = [*([None] if baselines else []), *range(seeds)]
    for results in _missing(board["results"], names, turns, quick):
        board["results"] += results
        if file:
            file.write_text(json.dumps(board, indent=1))
    return print_scoreboard(board["results"])


def _missing(
    done: Results, names: Sequence[str], seeds: Sequence[int | None], quick: bool
) -> Iterator[Results]:
    """The results of each row and seed that `done` lacks. The seed of baselines is `None`."""
    for name in names:
        if not (folder := real_data() / name).is_dir():
            print(f"{name}: passed over, as there is no {folder}", file=sys.stderr)
            continue
        task = ROWS[name].task(folder, (quick and ROWS[name].quick) or 1)
        for seed in seeds:
            if any((each["row"], each["seed"]) == (name, seed) for each in done):
                continue
            print(f"{name}: {'baselines' if seed is None else f'seed {seed}'}", file=sys.stderr)
            with TemporaryDirectory() as scratch, threadpool_limits(1):
                if seed is None:
                    results = task.baseline_results()
                else:
                    results = task.model_results(seed, Path(scratch))
                yield [{"row": name, "seed": seed, **each._asdict()} for each in results]


if __name__ == "__main__":
    typer.run(main)
