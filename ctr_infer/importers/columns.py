"""A peer's features as the columns of a schema, and its integers as vocabularies."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ctr_infer.columns.vocabulary import spellings
from ctr_infer.data.detect.keys import USUAL_NAMES
from ctr_infer.data.read.names import fold
from ctr_infer.encoding import Encoding, Vocabulary
from ctr_infer.errors import InputError
from ctr_infer.importers.peer import Feature, Peer
from ctr_infer.limits import MAX_HISTORY
from ctr_infer.schema import FIRST_ID, Column, Kind, Label, Layout, Role, Schema

LONGEST = 1000  # of a history or list that the peer reads at any length


@dataclass(frozen=True, eq=False)
class PeerIds:
    vocabulary: Vocabulary
    integers: np.ndarray  # the peer's, for each of its ids

    @classmethod
    def counting_to(cls, size: int) -> "PeerIds":
        return cls(Vocabulary(map(str, range(size))), np.arange(size))

    @classmethod
    def of(cls, name: str, given: Any, size: int) -> "PeerIds":
        """From a mapping, or an encoder of scikit-learn's, for a table of `size` rows."""
        if hasattr(given, "classes_"):
            if len(given.classes_) < size:
                raise InputError(
                    f"the encoder of {name!r} has {len(given.classes_):,} ids and its table "
                    f"{size:,} rows, so its numbers may have been shifted. Give a mapping, such as "
                    "{id: i + 1 for i, id in enumerate(encoder.classes_)}."
                )
            given = {each: i for i, each in enumerate(given.classes_)}
        if not hasattr(given, "items"):
            raise InputError(f"ids[{name!r}] must map raw ids to integers, or be a LabelEncoder")
        integers: dict[str, int] = {}
        for raw, integer in given.items():
            if not isinstance(integer, int | np.integer) or not 0 <= integer < size:
                raise InputError(
                    f"ids[{name!r}] maps {raw!r} to {integer!r}, and its table has the rows 0 to "
                    f"{size - 1}"
                )
            try:
                texts = spellings(raw, [""])
            except ValueError as error:
                raise InputError(f"ids[{name!r}]: {error}") from None
            if any(texts[:1]) and integers.setdefault(texts[0], int(integer)) != integer:
                raise InputError(f"ids[{name!r}] has {texts[0]!r} twice, with different integers")
        if not integers:
            raise InputError(f"ids[{name!r}] has no ids")
        return cls(Vocabulary(integers), np.fromiter(integers.values(), np.int64))


def column_name(feature: Feature) -> str:
    return feature.past_of or feature.name


class PeerColumns:
    """A field of the history takes the name of the candidate's feature whose past it is."""

    def __init__(
        self,
        peer: Peer,
        ids: Mapping[str, Any],
        candidate_columns: Collection[str],
        padded_to: int | Mapping[str, int] | None,
    ) -> None:
        self._features: dict[str, list[Feature]] = {}
        for each in peer.features:
            self._features.setdefault(column_name(each), []).append(each)
        sequences = [each for each in peer.features if each.is_sequence]
        with_ids = [name for name, own in self._features.items() if own[0].table is not None]
        _check_names("ids", ids, with_ids)
        _check_names("candidate_columns", candidate_columns, self._features)
        if not isinstance(padded_to, Mapping):
            padded_to = {} if padded_to is None else {each.name: padded_to for each in sequences}
        _check_names("padded_to", padded_to, [each.name for each in sequences])
        keys = [each for each in sequences if each.past_of]
        steps = max((padded_to[each.name] for each in keys if each.name in padded_to), default=None)
        self.lengths = {
            each: _length(each, steps if each.past_of else padded_to.get(each.name))
            for each in sequences
        }
        self.ids = self._all_ids(with_ids, ids)
        self.columns = {
            name: self._column(name, own, name in candidate_columns)
            for name, own in self._features.items()
        }
        self.max_history = self.lengths[keys[0]]

    def _all_ids(self, names: Collection[str], given: Mapping[str, Any]) -> dict[str, PeerIds]:
        """Columns that share a table share its ids, unless each is given its own."""
        tables = {name: [each.table for each in self._features[name]] for name in names}
        sizes = {name: max(len(x) for x in own if x is not None) for name, own in tables.items()}
        found = {name: PeerIds.of(name, given[name], sizes[name]) for name in given}
        for name in names:
            alike = (x for x in found if {*map(id, tables[x])} & {*map(id, tables[name])})
            other = name if name in found else next(alike, None)
            found[name] = found[other] if other else PeerIds.counting_to(sizes[name])
        return found

    def _column(self, name: str, features: list[Feature], is_candidates: bool) -> Column:
        past = next((each.name for each in features if each.past_of), None)
        own = next((each for each in features if not each.past_of), None)
        if own is None:
            role = Role.HISTORY
        elif past:
            role = Role.ITEM
        else:
            is_candidates |= any(each.is_candidates for each in features)
            role = Role.CANDIDATE if is_candidates else Role.USER
        if own and own.table is None:
            kind, length = (Kind.VECTOR, own.width) if own.width > 1 else (Kind.NUMBER, 0)
            return Column(name, role, kind, length=length)
        kind, length = (Kind.LIST, self.lengths[own]) if own and own.pooling else (Kind.CATEGORY, 0)
        size = FIRST_ID + len(self.ids[name].integers)
        return Column(name, role, kind, size, history=past, length=length)

    def encoding(
        self,
        *,
        label: str,
        user: str | None,
        time: str | None,
        padding_id: str | int | None,
        has_catalogue: bool,
    ) -> Encoding:
        """The item is the field of the history that has the most ids."""
        columns = tuple(self.columns.values())
        items = [each for each in columns if each.role == Role.ITEM]
        if not items:
            raise InputError("cannot import a model whose history shares no ids with its targets")
        for key, name in ("label", label), ("time", time):
            if name in self.columns:
                raise InputError(
                    f"{name!r} is one of the model's features; name another with {key}="
                )
        item = max(items, key=lambda each: each.size).name
        users = [x.name for x in columns if x.role == Role.USER and x.kind == Kind.CATEGORY]
        usual = (x for x in users if fold(x) in map(fold, USUAL_NAMES["user"]))
        if user in self.columns and user not in users:
            raise InputError(f"user names {user!r}, which is not one of the user's ids")
        markers = () if padding_id is None else (str(padding_id),)
        columns = tuple(replace(x, missing=markers) if x.kind == Kind.LIST else x for x in columns)
        if any(each.role == Role.HISTORY for each in columns):
            # Dropping the steps where one history is padded would drop the other's events.
            if markers:
                raise InputError("leave out padding_id: two histories are read with their padding")
            markers = ("",)  # or a file's padding would be guessed
        schema = Schema(
            Layout.SAMPLES,
            columns,
            item,
            user=user or next(usual, None),
            time=time,
            labels=(Label(label, label),),
            max_history=self.max_history,
            has_catalogue=has_catalogue,
        )
        schema = schema.with_markers(item, markers)
        return Encoding(schema, {name: each.vocabulary for name, each in self.ids.items()})


def _check_names(argument: str, given: Collection[str], known: Collection[str]) -> None:
    if isinstance(given, str):
        raise InputError(f"{argument} takes several names, such as [{given!r}]")
    for name in given:
        if name not in known:
            raise InputError(f"{argument} names {name!r}, and the model has {', '.join(known)}")


def _length(feature: Feature, padded_to: int | None) -> int:
    if feature.length and padded_to not in (None, feature.length):
        raise InputError(f"{feature.name!r} has maxlen={feature.length}; leave out padded_to")
    length = feature.length or padded_to
    if length is None and feature.reads_padding:
        raise InputError(
            f"the model does not mask the padding of {feature.name!r}, so its scores depend on the "
            "length that this was padded to in training. Give that as padded_to=."
        )
    if length is not None and not (
        isinstance(length, int | np.integer) and 1 <= length <= MAX_HISTORY
    ):
        raise InputError(
            f"the length of {feature.name!r} must be from 1 to {MAX_HISTORY:,}, not {length!r}"
        )
    return int(length or LONGEST)
