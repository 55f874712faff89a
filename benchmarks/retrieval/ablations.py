"""SDM's ablations on MovieLens 100K, which has real times and user profiles, split by time."""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.retrieval.quality import kept, print_runs
from benchmarks.tables.movielens_data import tables
from ctr_infer import DataOptions, TrainingOptions, train

SIZE = {"embedding_dim": 32}
ABLATIONS = {
    "SDMMA": {"user_attention": False, "long_term": False},
    "PSDMMA": {"long_term": False},
    "PSDMMAL": {},
    "PSDMMAL-N": {"targets": 5},
    "PSDMMAL-NoS": {"side_fields": False},
}


def write_files(folder: Path) -> DataOptions:
    ratings, users, items = tables()
    items["genres"] = items["class"].str.replace(" ", "|")
    files = {
        "data": ratings[["user_id", "item_id", "timestamp"]],
        "users": users[["user_id", "age", "gender", "occupation"]],
        "items": items[["item_id", "genres"]],
    }
    for name, table in files.items():
        table.to_csv(folder / f"{name}.csv", index=False)
    return DataOptions(**{name: folder / f"{name}.csv" for name in files}, max_history=30)


def ablation(name: str, data: DataOptions, folder: Path) -> dict[str, Any]:
    options = TrainingOptions(threads=1, device="cpu")
    return train(
        "sdm", folder / name, data, settings=SIZE | ABLATIONS[name], options=options
    ).metrics


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        data = write_files(folder := Path(scratch))
        runs = {name: kept(name, partial(ablation, name, data, folder)) for name in ABLATIONS}
    print_runs(runs, runs["PSDMMAL"]["popularity"]["test"])
