"""Requests in raw values, turned into the inputs of a graph."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence, Sized
from itertools import chain, compress, pairwise
from typing import Any

import numpy as np

from ctr_infer.columns import codec_of
from ctr_infer.columns.containers import as_column, as_dict, as_objects, is_arrow, is_missing
from ctr_infer.encoding import Encoding, Vocabulary
from ctr_infer.errors import InputError
from ctr_infer.limits import MAX_CANDIDATES
from ctr_infer.runtime.call import CALL
from ctr_infer.runtime.history import in_time
from ctr_infer.schema import HISTORY_LENGTH, PADDING, UNKNOWN, Group, Role, Schema
from ctr_infer.storage.arrays import Arrays

Values = Mapping[str, Any]

ARGUMENT = {**{group: group.value for group in Group}, Group.CANDIDATE: "candidates"}
# Candidates encoded at once. Each is padded to the longest list among them, so a hundred
# thousand together could turn a small request into gigabytes.
SLICE = 4096


def padding_ids(schema: Schema) -> Vocabulary:
    """The ids with which the training file padded its histories."""
    return Vocabulary(schema.markers(schema.item))


class RequestEncoder:
    """Works out once which keys a graph needs, so that a request pays only for its values."""

    def __init__(
        self, encoding: Encoding, input_names: Collection[str], checksum: str = ""
    ) -> None:
        """The bundle's `checksum` is what a `Call` files its counts of ids under."""
        self._checksum = checksum
        self._encoding = encoding
        self._schema = schema = encoding.schema
        self._padding = padding_ids(schema)
        self._past_times = schema.past_times
        self._has_padding = bool(self._padding.ids)
        self._with_ids = {c.name: codec_of(c) for c in schema.columns if c.kind.has_vocabulary}
        self._optional = {
            column.name for column in schema.columns if schema.follows_from_id(column)
        }
        self._optional |= {column.name for column in schema.outcomes}
        used = [each for each in schema.inputs() if each.name in input_names]
        # By group: the graph's input for each column, and the keys that may be passed.
        self._inputs: dict[Group, dict[str, str]] = {}
        self._keys: dict[Group, dict[str, str]] = {}

        known = [column.name for column in schema.columns] + list(schema.ignored)
        known += schema.keys
        unused = set(known) - {each.column.name for each in used}
        for group in Group:
            own = [each.column.name for each in schema.inputs() if each.group == group]
            self._inputs[group] = {e.column.name: e.name for e in used if e.group == group}
            self._keys[group] = {name.casefold(): name for name in [*sorted(unused), *own]}
        # A log may not show that a column is the request's, so a request can say so.
        self._shareable = [column.name for column in schema.with_role(Role.CANDIDATE)]
        self._keys[Group.CONTEXT] |= {name.casefold(): name for name in self._shareable}
        self._drops_skips = bool(schema.skips) and not schema.reads_skips(input_names)
        self._further = [column.name for column in schema.further_histories]
        self._sequences = [
            each.name for each in used if each.group == Group.HISTORY or each.column.ids_of
        ]
        for group in Group.HISTORY, Group.CONTEXT:
            self._keys[group] |= {name.casefold(): name for name in self._further}

    def encode(
        self,
        user: Values | None,
        history: Values | None,
        candidates: Values,
        context: Values | None,
    ) -> Arrays:
        """Arrays with `U = 1`."""
        context = self.by_column(Group.CONTEXT, context)
        shared = self.encode_users([user], [self.events(history)], [context])
        return shared | self._candidates(self.by_column(Group.CANDIDATE, candidates), context)

    def encode_slices(
        self,
        user: Values | None,
        history: Values | None,
        candidates: Values,
        context: Values | None,
    ) -> Iterator[Arrays]:
        """As `encode`, for a few thousand of the candidates at a time."""
        context = self.by_column(Group.CONTEXT, context)
        shared = self.encode_users([user], [self.events(history)], [context])
        for part in self._slices(self.by_column(Group.CANDIDATE, candidates), shared):
            yield shared | self._candidates(part, context)

    def encode_users(
        self,
        users: Sequence[Values | None],
        histories: Sequence[Values | None],
        contexts: Sequence[Values | None],
    ) -> Arrays:
        """All but the candidates, for `U` users whose histories come from `events`."""
        if self._further:
            users, histories = zip(*map(self._gathered, users, histories, contexts), strict=True)
        return {
            **self._one_value_each(Group.USER, users),
            **self._one_value_each(Group.CONTEXT, contexts),
            **self._histories(histories, contexts),
        }

    def events(self, history: Values | None) -> dict[str, Any] | None:
        """A history by column, which has only any further histories if it has no events."""
        values = self.by_column(Group.HISTORY, history)
        further = {name: values.pop(name) for name in self._further if name in values}
        if call := CALL.get():
            call.check_size({"T": max(map(len, filter(is_list, values.values())), default=0)})
        if self._drops_skips:
            values = without_skips(values, self._encoding)
        for each in values.values():
            if not is_list(each) or len(each):
                return values | further
        return None if history is None else further

    def _gathered(
        self, user: Values | None, history: Values | None, context: Values | None
    ) -> tuple[Values, Values | None]:
        """Further histories are the user's, but may come beside the main one or the context."""
        own, rest = self.by_column(Group.USER, user), dict(history or {})
        for given in rest, self.by_column(Group.CONTEXT, context):
            for name in given.keys() & self._further:
                if name in own:
                    raise InputError(f"{name!r} is given twice; give it once, in user")
                own[name] = given.pop(name)
        return own, None if history is None else rest

    def _one_value_each(self, group: Group, given: Sequence[Values | None]) -> Arrays:
        arrays, requests = {}, [self.by_column(group, each) for each in given]
        for column, name in self._inputs[group].items():
            if any(column not in each for each in requests):
                raise InputError(
                    f"{group} needs the key {column!r}; give None if its value is not known"
                )
            values = [each[column] for each in requests]
            arrays[name] = self._encoding.encode(column, values)
            self._count(name, column, values, arrays[name])
        return arrays

    def _histories(
        self, given: Sequence[Values | None], contexts: Sequence[Values | None]
    ) -> Arrays:
        """All users' events are encoded end to end, and then dealt out, the newest of each."""
        needed, item = self._inputs[Group.HISTORY], self._schema.item
        if not needed:
            return {}
        if None in given:
            raise InputError("this model needs a history; give history={} for a user who has none")
        values = self._end_to_end([*filter(None, given)], [item, *needed])
        events = self._items(Group.HISTORY, values, needed)
        ends = [0]
        for each in given:
            ends.append(ends[-1] + (len(each[item]) if each else 0))
        is_event = None
        if self._has_padding:
            is_event = self._padding.lookup(as_column(values[item])) == UNKNOWN
        if (times := self._times(given, events)) is not None:
            events, is_event = in_time(
                events, times, ends, self._now(contexts), is_event, self._schema
            )
        if is_event is not None:
            events = {name: array[is_event] for name, array in events.items()}
            ends = np.append(0, is_event.cumsum())[ends].tolist()
        lengths = [min(end - start, self._schema.max_history) for start, end in pairwise(ends)]
        if len(lengths) == 1:
            arrays = {name: array[None, ends[1] - lengths[0] :] for name, array in events.items()}
        else:  # the padding is other users' events, which a graph ignores as it does any
            places = np.subtract(ends[1:], lengths)[:, None] + np.arange(max(lengths))
            arrays = {name: array.take(places, 0, mode="clip") for name, array in events.items()}
        return arrays | {HISTORY_LENGTH: np.array(lengths, np.int64)}

    def _times(self, given: Sequence[Values | None], events: Arrays) -> np.ndarray | None:
        """Those of all the events, if any history has them, whether or not the graph reads them."""
        if not (past := self._past_times) or past.name in events:
            return events[past.name] if past else None
        clock, item = past.column.name, self._schema.item
        own = [each for each in given if each]
        if all(each.get(clock) is None for each in own):
            return None
        parts = [[None] * len(x[item]) if x.get(clock) is None else x[clock] for x in own]
        if not all(
            is_list(part) and len(part) == len(x[item]) for part, x in zip(parts, own, strict=True)
        ):
            raise InputError(f"history: {clock!r} needs a list, with each event's value")
        return np.concatenate([self._encoding.encode(clock, part) for part in parts])

    def _now(self, contexts: Sequence[Values | None]) -> np.ndarray | None:
        """Each request's time, where that matters."""
        if not (self._schema.delay or self._schema.slow_outcomes):
            return None
        clock = str(self._schema.time)
        return self._encoding.encode(
            clock, [self.by_column(Group.CONTEXT, x).get(clock) for x in contexts]
        )

    def _end_to_end(self, histories: Sequence[Values], columns: Iterable[str]) -> Values:
        if len(histories) == 1:
            return histories[0]
        joined, item = {}, self._schema.item
        for column in dict.fromkeys(columns):
            parts = [each.get(column) for each in histories]
            if column in self._optional and all(part is None for part in parts):
                continue
            for place, (part, history) in enumerate(zip(parts, histories, strict=True)):
                if part is None and column in self._optional:
                    parts[place] = [None] * len(history[item])
                elif not is_list(part) or len(history[column]) != len(history[item]):
                    raise InputError(f"history: {column!r} needs a list, with each event's value")
            joined[column] = list(chain.from_iterable(map(as_objects, parts)))
        return joined

    def _slices(self, candidates: Values, shared: Arrays) -> Iterator[Values]:
        lengths = {name: len(each) for name, each in candidates.items() if is_list(each)}
        count = max(lengths.values(), default=0)
        if call := CALL.get():
            steps = (shared[name].shape[1] for name in self._sequences)
            call.check_size({"N": count, "T": max(steps, default=0)})
        if count > MAX_CANDIDATES:
            raise InputError(f"a request may have {MAX_CANDIDATES:,} candidates at most; split it")
        read = lengths.keys() & {self._schema.item, *self._inputs[Group.CANDIDATE]}
        # Columns of unequal lengths go whole too, so that their refusal gives the right figures.
        if count <= SLICE or {lengths[name] for name in read} != {count}:
            yield candidates
            return
        cut = {name: _cut(candidates[name]) for name in read}
        for _ in range(0, count, SLICE):
            yield {**candidates, **{name: next(parts) for name, parts in cut.items()}}

    def _candidates(self, values: Values, context: Values) -> Arrays:
        names = self._inputs[Group.CANDIDATE]
        shared = [column for column in context if column in names and column in self._shareable]
        own = {column: name for column, name in names.items() if column not in shared}
        arrays = {n: array[None] for n, array in self._items(Group.CANDIDATE, values, own).items()}
        for column in shared:
            if column in values or not own:
                raise InputError(f"give {column!r} in candidates, and not in context")
            count = next(iter(arrays.values())).shape[1]
            encoded = self._encoding.encode(column, [context[column]])
            self._count(names[column], column, [context[column]], encoded)
            arrays[names[column]] = encoded.repeat(count, axis=0)[None]
        return arrays

    def _items(self, group: Group, values: Values, names: Mapping[str, str]) -> Arrays:
        try:
            encoded = self._encoding.items(values, names) if names else {}
        except InputError as error:
            raise InputError(f"{ARGUMENT[group]}: {error}") from None
        arrays = {}
        for column, array in encoded.items():
            self._count(names[column], column, values.get(column), array)
            arrays[names[column]] = array
        return arrays

    def _count(self, name: str, column: str, given: Any, indices: np.ndarray) -> None:
        """Tells a `Call` how many ids were given, and were unknown. A missing value is no id."""
        if (call := CALL.get()) is None or given is None or column not in self._with_ids:
            return
        indices = self._with_ids[column].indices(indices)
        is_unknown = indices == UNKNOWN
        ids, unknown = np.count_nonzero(indices != PADDING), np.count_nonzero(is_unknown)
        if unknown or column in self._optional:
            is_gap = np.fromiter(map(is_missing, as_objects(given)), bool, len(indices))
            if column == self._schema.item and self._has_padding:
                is_gap |= self._padding.lookup(as_column(given)) != UNKNOWN
            ids -= np.count_nonzero(indices[is_gap] != PADDING)
            unknown -= np.count_nonzero(is_unknown[is_gap])
        call.count(self._checksum, name, int(ids), int(unknown))

    def by_column(self, group: Group, given: Values | None) -> dict[str, Any]:
        """The caller's values, under the schema's spelling of their keys."""
        if given is None or (type(given) is dict and not given):
            return {}
        argument, keys = ARGUMENT[group], self._keys[group]
        if not hasattr(given := as_dict(given), "items"):
            raise InputError(f"{argument} must be a dict by column, not a {type(given).__name__}")
        values = {}
        for key, value in given.items():
            column = keys.get(str(key).casefold())
            if column is None:
                takes = ", ".join(self._inputs[group]) or "nothing from it"
                raise InputError(f"{argument} has no column {key!r}; this model takes {takes}")
            if column in values:
                raise InputError(f"{argument} gives {column!r} twice, in different letter case")
            values[column] = list(value) if hasattr(value, "__next__") else value
        return values


def without_skips(history: Values, encoding: Encoding) -> dict[str, Any]:
    """A history's lists, without the events that its first label says are negatives."""
    first = encoding.schema.skips
    name = first and str(first.column).casefold()
    labels = next((history[key] for key in history if str(key).casefold() == name), None)
    if first is None or labels is None:
        return dict(history)
    given = {key: each for key, each in history.items() if each is not None}
    if not all(is_list(each) and len(each) == len(labels) for each in (labels, *given.values())):
        raise InputError(f"history: with {first.column!r}, give every column for every event")
    kept = (~first.is_skip(encoding.encode(str(first.column), labels))).tolist()
    return {key: list(compress(as_objects(as_column(each)), kept)) for key, each in given.items()}


def is_list(values: Any) -> bool:
    if type(values) is list or type(values) is tuple or is_arrow(values):
        return True
    is_ordered = not isinstance(values, str | bytes | Mapping | set)
    return is_ordered and isinstance(values, Sized) and np.iterable(values)


def _cut(values: Any) -> Iterator[Any]:
    whole = as_column(values)
    return (whole[start : start + SLICE] for start in range(0, len(whole), SLICE))
