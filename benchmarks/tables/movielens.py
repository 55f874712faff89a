"""Test AUC on MovieLens 100K, against DeepCTR-Torch and torch-rechub on the same split.

python -m benchmarks.tables.movielens [MODEL ...]
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from benchmarks.report import print_markdown
from benchmarks.tables.fitting import chosen_models, held_out_auc
from benchmarks.tables.movielens_data import CATEGORIES, USER, splits
from benchmarks.tables.movielens_peers import peer_results
from ctr_infer import DataOptions
from ctr_infer.data import Dataset, load_dataset


def as_table(folder: Path) -> Dataset:
    """With the peers' features and no others: naming no item column leaves out the history."""
    for part, rows in splits().items():
        rows.to_csv(folder / f"{part}.csv", index=False)
    kinds = dict.fromkeys(CATEGORIES, "category") | {"genres": "list"}
    columns = [f'{name} = {{ role = "candidate", kind = "{kinds[name]}" }}' for name in kinds]
    (folder / "schema.toml").write_text(
        "\n".join(['user = ""', 'item = ""', "[columns]", *columns])
    )
    data = DataOptions(
        data=folder / "train.csv",
        valid=folder / "valid.csv",
        test=folder / "test.csv",
        schema=folder / "schema.toml",
        user_columns=USER,
    )
    return load_dataset(data, folder / "prepared", seed=0)


def main() -> None:
    torch.set_num_threads(1)
    peers = peer_results()
    with TemporaryDirectory() as folder:
        dataset = as_table(Path(folder))

        def line(name: str) -> list[str]:
            ours = held_out_auc(name, dataset)
            theirs = [each[name]["test"] if name in each else None for each in peers.values()]
            best = max(filter(None, theirs), default=None)
            figures = [f"{auc:.4f}" if auc else "" for auc in (*ours.values(), *theirs)]
            return [f"`{name}`", *figures, f"{ours['test'] - best:+.4f}" if best else ""]

        header = ["Model", "Validation", "Test", *peers, "Against the better"]
        print_markdown(header, map(line, chosen_models()))


if __name__ == "__main__":
    main()
