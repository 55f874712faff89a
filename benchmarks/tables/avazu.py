"""Five-fold AUC on the avazu sample, against scikit-learn's logistic regression.

python -m benchmarks.tables.avazu [MODEL ...]
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from benchmarks.report import print_markdown, real_data
from benchmarks.tables.fitting import chosen_models, held_out_auc
from ctr_infer import DataOptions
from ctr_infer.data import Dataset, load_dataset

FOLDS = StratifiedKFold(5, shuffle=True, random_state=0)


def logistic_regression(rows: pd.DataFrame) -> np.ndarray:
    """On every column but the row id, one-hot. Each fold chooses its own penalty."""
    penalties = {"alpha": [100, 100 / 3, 10, 10 / 3, 1]}
    search = GridSearchCV(LogisticRegression(max_iter=1000), penalties, scoring="roc_auc")
    pipeline = make_pipeline(OneHotEncoder(handle_unknown="ignore"), search)
    features, labels = rows.drop(columns=["id", "click"]), rows["click"].astype(int)
    return cross_val_score(pipeline, features, labels, cv=FOLDS, scoring="roc_auc")


def folds(rows: pd.DataFrame, folder: Path) -> list[Dataset]:
    """The held-out fold is the test file. Validation rows come out of the other four."""
    datasets = []
    for i, (train, test) in enumerate(FOLDS.split(rows, rows["click"])):
        data = DataOptions(data=folder / f"train{i}.csv", test=folder / f"test{i}.csv")
        rows.iloc[train].to_csv(data.data, index=False)
        rows.iloc[test].to_csv(data.test, index=False)
        datasets.append(load_dataset(data, folder / str(i), seed=0))
    return datasets


def main() -> None:
    rows = pd.read_csv(real_data() / "avazu" / "train.csv", dtype=str)
    baseline = logistic_regression(rows)
    print(f"scikit-learn: {baseline.mean():.4f}; its folds spread by {baseline.std():.4f}\n")
    with TemporaryDirectory() as folder:
        datasets = folds(rows, Path(folder))

        def line(name: str) -> list[str]:
            auc = np.mean([held_out_auc(name, each)["test"] for each in datasets])
            return [f"`{name}`", f"{auc:.4f}", f"{auc - baseline.mean():+.4f}"]

        print_markdown(["Model", "AUC", "Against scikit-learn"], map(line, chosen_models()))


if __name__ == "__main__":
    main()
