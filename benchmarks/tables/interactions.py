"""Test AUC on two synthetic tables whose labels depend on pairs of columns.

python -m benchmarks.tables.interactions [MODEL ...]
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks.report import print_markdown
from benchmarks.tables.fitting import chosen_models, held_out_auc
from ctr_infer import DataOptions
from ctr_infer.data import Dataset, load_dataset

ROWS = 40_000


def routines(rng: np.random.Generator) -> pd.DataFrame:
    """Each traveller has two usual stops for each time of day. Other stops are negatives."""
    travellers, stops, hours = 500, 1500, 3
    usual = (stops * rng.random((travellers, hours, 2)) ** 2).astype(int)
    traveller = (travellers * rng.random(ROWS) ** 2).astype(int)
    hour, label = rng.integers(hours, size=ROWS), rng.random(ROWS) < 0.3
    is_usual = label & (rng.random(ROWS) < 0.9)
    own = usual[traveller, hour, rng.integers(2, size=ROWS)]
    stop = np.where(is_usual, own, rng.integers(stops, size=ROWS))
    idle = {name: rng.integers(5, size=ROWS) for name in ("ticket", "sky", "phone")}
    return _table(label, {"traveller": traveller, "stop": stop, "hour": hour} | idle)


def tastes(rng: np.random.Generator) -> pd.DataFrame:
    """Rare clicks, by how a reader's hidden tastes fit a topic, and by a price in some regions."""
    sizes = {"reader": 300, "topic": 60, "region": 8, "banner": 2000, "slot": 5}
    ids = {name: rng.integers(size, size=ROWS) for name, size in sizes.items()}

    def hidden(name: str) -> np.ndarray:
        return rng.normal(size=(sizes[name], 3))[ids[name]]

    price, fit = rng.lognormal(size=ROWS), (hidden("reader") * hidden("topic")).sum(1)
    logits = 0.7 * fit + 0.5 * hidden("region")[:, 0] * np.log(price) - 0.3 * ids["slot"] - 2
    return _table(rng.random(ROWS) < expit(logits), ids).assign(price=price.round(2))


def _table(label: np.ndarray, ids: dict[str, np.ndarray]) -> pd.DataFrame:
    return ("id" + pd.DataFrame(ids).astype(str)).assign(label=label.astype(int))


def prepared(rows: pd.DataFrame, folder: Path) -> Dataset:
    folder.mkdir()
    rows.to_csv(folder / "rows.csv", index=False)
    return load_dataset(DataOptions(data=folder / "rows.csv"), folder / "prepared", seed=0)


def main() -> None:
    with TemporaryDirectory() as folder:
        datasets = {
            make.__name__: prepared(make(np.random.default_rng(0)), Path(folder, make.__name__))
            for make in (routines, tastes)
        }

        def line(name: str) -> list[str]:
            aucs = (held_out_auc(name, each)["test"] for each in datasets.values())
            return [f"`{name}`", *(f"{auc:.4f}" for auc in aucs)]

        print_markdown(["Model", *datasets], map(line, chosen_models()))


if __name__ == "__main__":
    main()
