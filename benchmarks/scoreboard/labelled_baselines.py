"""What a team would try on labelled rows before a neural model.

Like our models, each may learn from every row before the cut.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from lightgbm import Dataset, early_stopping, train
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import OneHotEncoder

from benchmarks.scoreboard.labelled import LabelledTask

BOOSTING = {
    "objective": "binary",
    "learning_rate": 0.03,
    "min_data_in_leaf": 50,
    "feature_fraction": 0.6,
    "num_threads": 1,
    "verbosity": -1,
}
PRIOR_ROWS = 5  # a rate is drawn towards the mean by this many
MINUTE, HOUR, DAY = 60, 3600, 86400


def logistic_regression(task: LabelledTask) -> np.ndarray:
    """On every cell, one-hot. Cross-validation chooses the penalty."""
    cells = task.rows.drop(columns=task.labels)
    features = OneHotEncoder(handle_unknown="ignore").fit(cells[: task.cut]).transform(cells)
    penalties = {"alpha": [1, 3, 10, 30, 100, 300]}
    search = GridSearchCV(LogisticRegression(max_iter=1000), penalties, scoring="neg_log_loss")
    search.fit(features[: task.cut], task.rows[task.labels[0]][: task.cut].astype(int))
    return search.predict_proba(features[task.cut :])[:, 1:]


def boosted_table(task: LabelledTask, numbers: str) -> np.ndarray:
    """`numbers` matches the names of the columns that are not categories."""
    cells = task.rows.drop(columns=task.labels)
    quantities = cells.filter(regex=numbers).apply(pd.to_numeric)
    return boosted(task, [cells.astype("category").assign(**quantities)])


def item_rate(task: LabelledTask) -> np.ndarray:
    rates = running_rates(task, [task.names["item"]], live=False)
    return rates[task.cut :].drop(columns="rows").to_numpy()


def boosted_rates(task: LabelledTask) -> np.ndarray:
    """A user's rates are a minute late, as our models' are. An item's stop where training ends."""
    ids = user, item = task.names["user"], task.names["item"]
    columns = _with_attributes(task).drop(columns=[*task.labels, *task.outcomes])
    categories = {*ids, "tab", *columns.select_dtypes(exclude="number")}
    columns = columns.astype(dict.fromkeys(categories, "category"))
    rates = running_rates(task, [user], delay=MINUTE), running_rates(task, [item], live=False)
    features = _side_by_side(columns.drop(columns=[task.names["time"], "date"]), *rates)
    return boosted(task, [features, features.drop(columns=list(ids))])


def boosted_news(task: LabelledTask, *, live: bool) -> np.ndarray:
    """On an article's age and how it did with this user; if `live`, with everyone lately too."""
    rows, user, item = _with_attributes(task), task.names["user"], task.names["item"]
    age = (rows.timestamp - rows.published).dt.total_seconds()
    columns = rows[["device_type", "is_subscriber"]].assign(age=age)
    spans = [([user, item], np.inf), *([([item], HOUR), ([item], DAY)] if live else [])]
    rates = (running_rates(task, keys, window=span, delay=MINUTE) for keys, span in spans)
    return boosted(task, [_side_by_side(columns, *rates)])


def boosted(task: LabelledTask, choices: Sequence[pd.DataFrame]) -> np.ndarray:
    """The newest ninth before the cut chooses the features and the rounds, and is then learnt."""
    held_out, scores = task.cut * 8 // 9, []
    for label in task.labels:
        truth, tries = task.rows[label].to_numpy(int), []
        for features in choices:
            older = Dataset(features[:held_out], truth[:held_out])
            newer = older.create_valid(features[held_out : task.cut], truth[held_out : task.cut])
            model = train(
                BOOSTING, older, 2000, [newer], callbacks=[early_stopping(50, False, False)]
            )
            tries.append((model.best_score["valid_0"]["binary_logloss"], model.best_iteration))
        best = tries.index(min(tries))
        features, rounds = choices[best], tries[best][1]
        model = train(BOOSTING, Dataset(features[: task.cut], truth[: task.cut]), rounds)
        scores.append(model.predict(features[task.cut :], num_threads=1))
    return np.column_stack(scores)


def running_rates(
    task: LabelledTask,
    keys: list[str],
    *,
    live: bool = True,
    window: float = np.inf,
    delay: float = 0,
) -> pd.DataFrame:
    """For each row, the earlier `rows` with its keys, and each label's rate among them.

    They are from `window` to `delay` seconds old. Unless `live`, they are also before the cut.
    """
    times, labels = task.rows[task.names["time"]], list(task.labels)
    is_clock = times.dtype.kind == "M"
    seconds = (times - times.min()) / (pd.Timedelta(seconds=1) if is_clock else 1000)
    rows = task.rows[keys + labels].assign(rows=1, second=seconds)
    sums = rows[: None if live else task.cut].groupby(["second", *keys]).sum()
    totals = sums.groupby(keys).cumsum().reset_index()

    def older_than(age: float) -> pd.DataFrame:
        asked = rows[keys].assign(second=seconds - age)
        found = pd.merge_asof(asked, totals, on="second", by=keys, allow_exact_matches=False)
        return found[["rows", *labels]].fillna(0)

    counts = older_than(delay) - older_than(window)
    prior = PRIOR_ROWS * task.rows[labels][: task.cut].mean()
    return counts.assign(**(counts[labels] + prior).div(counts.rows + PRIOR_ROWS, axis=0))


def _with_attributes(task: LabelledTask) -> pd.DataFrame:
    rows = task.rows
    for kind, path in task.attributes.items():
        table = pd.read_csv(path) if path.suffix == ".csv" else pd.read_parquet(path)
        rows = rows.merge(table, "left", task.names[kind.removesuffix("s")], validate="m:1")
    return rows


def _side_by_side(*tables: pd.DataFrame) -> pd.DataFrame:
    first, *others = tables
    return first.join([table.add_suffix(f"_{place}") for place, table in enumerate(others)])
