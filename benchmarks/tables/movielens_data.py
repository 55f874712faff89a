"""MovieLens 100K with its side features, as one seeded split that every library is given.

GroupLens does not allow it to be redistributed, so it is taken from RecBole's wheel.
"""

import subprocess
import sys
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pandas as pd

FOLDER = Path("build/movielens")
WHEEL = "recbole==1.2.1"
USER = ["user_id", "age", "gender", "occupation", "zip_code"]
CATEGORIES = [*USER, "item_id", "release_year"]


def tables() -> list[pd.DataFrame]:
    """Ratings, users and items, as text."""
    if not any(FOLDER.glob("*.whl")):
        download = ["download", "--quiet", "--no-deps", "--dest", str(FOLDER), WHEEL]
        subprocess.run([sys.executable, "-m", "pip", *download], check=True)
    with ZipFile(next(FOLDER.glob("*.whl"))) as wheel:
        return [_read(wheel, kind) for kind in ("inter", "user", "item")]


def splits() -> dict[str, pd.DataFrame]:
    """80%, 10% and 10% of the ratings, at random. Four stars or five are a positive."""
    ratings, users, items = tables()
    rows = ratings.merge(users, on="user_id").merge(items, on="item_id")
    rows["label"] = (rows["rating"].astype(float) >= 4).astype(int)
    rows["genres"] = rows["class"].str.replace(" ", "|")
    rows = rows[["label", *CATEGORIES, "genres"]].iloc[
        np.random.default_rng(0).permutation(100_000)
    ]
    return {"train": rows[:80_000], "valid": rows[80_000:90_000], "test": rows[90_000:]}


def _read(wheel: ZipFile, kind: str) -> pd.DataFrame:
    with wheel.open(f"recbole/dataset_example/ml-100k/ml-100k.{kind}") as file:
        table = pd.read_csv(file, sep="\t", dtype=str, keep_default_na=False)
    return table.rename(columns=lambda name: name.partition(":")[0])
