"""A seeded event log in which users' interests drift, for the demo and the tests."""

from pathlib import Path

import numpy as np

CATEGORIES = 25
ITEMS_PER_CATEGORY = 20
START = 1_704_067_200  # 2024-01-01
DAY = 86_400
DAYS = 120

NEW_SESSION = 0.2  # chances, for each event
NEW_INTEREST = 0.5  # for each session
STRAY = 0.1


def write_synthetic_log(path: str | Path, *, users: int = 1000, seed: int = 0) -> None:
    """Writes a CSV of user_id, item_id, category_id and timestamp, in time order.

    Events come in sessions. A user browses one category, now and then strays from it, and between
    sessions may drift to a neighbouring one: recent history says much more than popularity does.
    """
    rng = np.random.default_rng(seed)
    lengths = rng.lognormal(3.0, 0.8, users).astype(np.int64).clip(3, 160)
    user = np.repeat(np.arange(users), lengths)
    count = len(user)
    opens_session = rng.random(count) < NEW_SESSION
    opens_session[np.cumsum(lengths) - lengths] = True
    session = np.cumsum(opens_session) - 1
    owner = user[opens_session]

    drift = rng.choice([-1, 1, 1, 2], len(owner)) * (rng.random(len(owner)) < NEW_INTEREST)
    interest = rng.integers(CATEGORIES, size=users)[owner] + np.cumsum(drift)
    strays = rng.random(count) < STRAY
    category = (
        np.where(strays, rng.integers(CATEGORIES, size=count), interest[session]) % CATEGORIES
    )
    appeal = 1 / np.arange(2, ITEMS_PER_CATEGORY + 2)
    item = rng.choice(ITEMS_PER_CATEGORY, count, p=appeal / appeal.sum()) * CATEGORIES + category

    opened = rng.integers(DAYS * DAY, size=len(owner))
    opened = opened[np.lexsort((opened, owner))]
    elapsed = np.cumsum(rng.integers(5, 120, count))
    time = START + opened[session] + elapsed - elapsed[opens_session][session]

    rows = np.column_stack([user + 1, item + 1, category + 1, time])[time.argsort(kind="stable")]
    np.savetxt(path, rows, "%d", ",", header="user_id,item_id,category_id,timestamp", comments="")
