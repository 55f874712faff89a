import numpy as np
import pytest

from ctr_infer.data import DataOptions, load_dataset
from ctr_infer.data.arrays import ArrayFile
from ctr_infer.data.batches.recency import RecentEvents


def recent_events(folder, users, moments):
    rows = np.arange(len(users))
    return RecentEvents.of(ArrayFile(folder / "arrays"), np.array(users), np.array(moments), rows)


def test_an_event_is_drawn_by_how_many_moments_follow_it_and_never_twice(tmp_path):
    recent = recent_events(tmp_path, [0] * 7 + [1] * 3, [1, 2, 3, 4, 5, 6, 7, 8, 8, 9])
    rng = np.random.default_rng(0)
    draws = [recent.at(np.arange(len(recent)) + rng.random()) for _ in range(4000)]
    assert {len(set(each)) for each in draws} == {len(recent)}
    shares = np.bincount(np.concatenate(draws)) / len(draws)
    assert shares[:9] == pytest.approx(
        [1 / 7, 1 / 6, 1 / 5, 1 / 4, 1 / 3, 1 / 2, 1, 0.5, 0.5], abs=0.03
    )


def test_many_users_give_up_only_some_of_their_newest_events_for_validation(tmp_path):
    rows = [
        f"u{user},i{(user + 7 * step) % 50},{step}" for user in range(2500) for step in range(4)
    ]
    (tmp_path / "log.csv").write_text("\n".join(["user_id,item_id,position", *rows]))
    dataset = load_dataset(DataOptions(data=tmp_path / "log.csv"), tmp_path / "scratch", seed=0)
    (valid,), (test,) = dataset.valid.batches(10**6), dataset.test.batches(10**6)
    assert valid.inputs["history_length"].tolist() == [2] * 2000
    assert test.inputs["history_length"].tolist() == [3] * 2500
    (epoch,) = dataset.train.batches(10**6, 0)
    assert epoch.labels.size == len(dataset.train) == 2 * int(2000 * 1.5 + 500 * 11 / 6)


def test_a_fifth_of_a_long_history_is_still_drawn(tmp_path):
    assert len(recent_events(tmp_path, [0] * 1000, range(1000))) == pytest.approx(200, abs=2)
