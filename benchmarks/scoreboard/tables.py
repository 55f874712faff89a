"""Prints a scoreboard, or what changed between two."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from benchmarks.report import print_markdown

CPU = "CPU seconds"
Results = Sequence[dict[str, Any]]
BySeed = dict[str, list[float]]  # each figure's values


def print_scoreboard(results: Results) -> None:
    """Means over seeds, with their standard deviation."""
    for row, contenders in _grouped(results).items():
        lines = (
            [
                name,
                *(_mean(figure, values) for figure, values in figures.items()),
                len(figures[CPU]),
            ]
            for name, figures in contenders.items()
        )
        print_markdown([row, *next(iter(contenders.values())), "Runs"], lines)


def print_comparison(before: Results, after: Results) -> None:
    header = ["Row", "Model", "Figure", "Before", "After", "Change", "Seed noise"]
    print_markdown(header, _changes(before, after))
    print("Seed noise is two standard errors of the change. A change beyond it is in bold.")


def seed_noise(before: Sequence[float], after: Sequence[float]) -> float | None:
    """Two standard errors of the difference of means, if either side has several seeds."""
    if not (freedom := len(before) + len(after) - 2):
        return None
    variance = (np.var(before) * len(before) + np.var(after) * len(after)) / freedom
    return 2 * np.sqrt(variance * (1 / len(before) + 1 / len(after)))


def _changes(*boards: Results) -> Iterator[list[str]]:
    before, after = (_grouped([r for r in each if r["seed"] is not None]) for each in boards)
    for row, models in before.items():
        for model, figures in models.items():
            for figure, new in after[row][model].items():
                old = figures[figure]
                change, noise = np.mean(new) - np.mean(old), seed_noise(old, new)
                text = f"{change:+.{_digits(figure)}f}"
                yield [
                    *(row, model, figure, _mean(figure, old), _mean(figure, new)),
                    f"**{text}**" if noise is not None and abs(change) > noise else text,
                    "" if noise is None else f"{noise:.{_digits(figure)}f}",
                ]


def _grouped(results: Results) -> dict[str, dict[str, BySeed]]:
    rows: Any = defaultdict(lambda: defaultdict(lambda: defaultdict(list)))
    for each in results:
        for figure, value in (each["figures"] | {CPU: each["cpu_seconds"]}).items():
            rows[each["row"]][each["contender"]][figure].append(value)
    return rows


def _mean(figure: str, values: Sequence[float]) -> str:
    digits = _digits(figure)
    spread = f" ± {np.std(values, ddof=1):.{digits}f}" if values[1:] else ""
    return f"{np.mean(values):.{digits}f}{spread}"


def _digits(figure: str) -> int:
    return 0 if figure == CPU else 4
