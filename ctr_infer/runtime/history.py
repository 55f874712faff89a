"""What a request's history may hold, by its times. `data/batches/samples.py` has the same rule."""

from collections.abc import Sequence

import numpy as np

from ctr_infer.columns import codec_of
from ctr_infer.schema import NO_TIME, Group, Schema
from ctr_infer.storage.arrays import Arrays


def in_time(
    events: Arrays,
    times: np.ndarray,
    ends: Sequence[int],
    now: np.ndarray | None,
    is_event: np.ndarray | None,
    schema: Schema,
) -> tuple[Arrays, np.ndarray | None]:
    """Sorts each user's events, and narrows `is_event` to those that are known by `now`.

    The users' events lie end to end, up to each of `ends`. One with no time keeps its place.
    """
    falls = np.flatnonzero(times[1:] < times[:-1]) + 1
    if now is None and not len(falls):
        return events, is_event
    users = np.repeat(np.arange(len(ends) - 1), np.diff(ends))
    if (users[falls] == users[falls - 1]).any():
        order, timed = np.arange(len(times)), np.flatnonzero(times != NO_TIME)
        order[timed] = timed[np.lexsort((times[timed], users[timed]))]
        events, times = {name: each[order] for name, each in events.items()}, times[order]
        is_event = None if is_event is None else is_event[order]
    if now is None:
        return events, is_event
    is_timed = (times != NO_TIME) & (now[users] != NO_TIME)
    ages = np.where(is_timed, now[users] - times.astype(float), np.inf)
    slow = dict(schema.slow_outcomes)
    for column in schema.outcomes:
        if column.name in slow and (name := f"{Group.HISTORY}.{column.name}") in events:
            events[name] = events[name].copy()  # which may be the caller's array
            codec_of(column).blank(events[name], ages <= slow[column.name])
    is_known = (ages > schema.delay) | (not schema.delay)
    return events, is_known if is_event is None else is_known & is_event
