"""One user's request in raw values, turned into the inputs of a graph."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

import numpy as np

from ctr_infer.encoding import Encoding, Vocabulary
from ctr_infer.errors import InputError
from ctr_infer.limits import MAX_CANDIDATES
from ctr_infer.schema import HISTORY_LENGTH, UNKNOWN, Group, Role, Schema
from ctr_infer.storage.arrays import Arrays

Values = Mapping[str, Any]

ARGUMENT = {**{group: group.value for group in Group}, Group.CANDIDATE: "candidates"}


def padding_ids(schema: Schema) -> Vocabulary:
    """The ids with which the training file padded its histories."""
    return Vocabulary(each for c in schema.columns if c.name == schema.item for each in c.missing)


class RequestEncoder:
    """Works out once which keys a graph needs, so that a request pays only for its values."""

    def __init__(self, encoding: Encoding, input_names: Collection[str]) -> None:
        self._encoding = encoding
        self._schema = schema = encoding.schema
        self._padding = padding_ids(schema)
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

    def encode(
        self,
        user: Values | None,
        history: Values | None,
        candidates: Values,
        context: Values | None,
    ) -> Arrays:
        """Arrays with `U = 1`."""
        context = self.by_column(Group.CONTEXT, context)
        return {
            **self._one_value_each(Group.USER, self.by_column(Group.USER, user)),
            **self._one_value_each(Group.CONTEXT, context),
            **self._history(history),
            **self._candidates(self.by_column(Group.CANDIDATE, candidates), context),
        }

    def _one_value_each(self, group: Group, values: Values) -> Arrays:
        arrays = {}
        for column, name in self._inputs[group].items():
            if column not in values:
                raise InputError(
                    f"{group} needs the key {column!r}; give None if its value is not known"
                )
            arrays[name] = self._encoding.encode(column, [values[column]])
        return arrays

    def _history(self, given: Values | None) -> Arrays:
        values, needed = self.by_column(Group.HISTORY, given), self._inputs[Group.HISTORY]
        if not needed:
            return {}
        if given is None:
            raise InputError("this model needs a history; give history={} for a user who has none")
        if all(_is_list(each) and len(each) == 0 for each in values.values()):
            values = {column: [] for column in [self._schema.item, *needed]}
        arrays, steps = self._items(Group.HISTORY, values, needed), 0
        if self._padding.ids:
            is_event = self._padding.lookup(list(values[self._schema.item])) == UNKNOWN
            arrays = {name: array[:, is_event] for name, array in arrays.items()}
        for name, array in arrays.items():
            steps = min(array.shape[1], self._schema.max_history)
            arrays[name] = array[:, array.shape[1] - steps :]  # the newest
        return {**arrays, HISTORY_LENGTH: np.array([steps], np.int64)}

    def _candidates(self, values: Values, context: Values) -> Arrays:
        names = self._inputs[Group.CANDIDATE]
        shared = [column for column in context if column in names and column in self._shareable]
        own = {column: name for column, name in names.items() if column not in shared}
        if any(_is_list(each) and len(each) > MAX_CANDIDATES for each in values.values()):
            raise InputError(f"a request may have {MAX_CANDIDATES:,} candidates at most; split it")
        arrays = self._items(Group.CANDIDATE, values, own)
        for column in shared:
            if column in values or not own:
                raise InputError(f"give {column!r} in candidates, and not in context")
            count = next(iter(arrays.values())).shape[1]
            encoded = self._encoding.encode(column, [context[column]])
            arrays[names[column]] = encoded.repeat(count, axis=0)[None]
        return arrays

    def _items(self, group: Group, values: Values, names: Mapping[str, str]) -> Arrays:
        try:
            encoded = self._encoding.items(values, names) if names else {}
        except InputError as error:
            raise InputError(f"{ARGUMENT[group]}: {error}") from None
        return {names[column]: array[None] for column, array in encoded.items()}

    def by_column(self, group: Group, given: Values | None) -> dict[str, Any]:
        """The caller's values, under the schema's spelling of their keys."""
        if given is None:
            return {}
        argument, keys = ARGUMENT[group], self._keys[group]
        if not hasattr(given, "items"):
            raise InputError(f"{argument} must be a dict by column, not a {type(given).__name__}")
        values = {}
        for key, value in given.items():
            column = keys.get(str(key).casefold())
            if column is None:
                takes = ", ".join(self._inputs[group]) or "nothing from it"
                raise InputError(f"{argument} has no column {key!r}; this model takes {takes}")
            if column in values:
                raise InputError(f"{argument} gives {column!r} twice, in different letter case")
            values[column] = list(value) if isinstance(value, Iterator) else value
        return values


def _is_list(values: Any) -> bool:
    return isinstance(values, Collection) and np.iterable(values) and not isinstance(values, str)
