"""Made-up requests, each with the scores of the peer's own forward pass."""

import numpy as np
import torch

from ctr_infer.columns import codec_of
from ctr_infer.errors import InputError
from ctr_infer.importers.columns import PeerColumns, column_name
from ctr_infer.importers.peer import Feature, Peer
from ctr_infer.limits import EXACT_IN_FLOAT32
from ctr_infer.schema import FIRST_ID, HISTORY_LENGTH, PADDING, SCORE, Group, Role
from ctr_infer.storage.arrays import Arrays

SHAPES = {"ragged": (24, 3), "request": (3, 40)}  # users, and the candidates of each
LONGEST = 100  # of a sequence that the peer reads at any length


def proofs(peer: Peer, columns: PeerColumns, device: torch.device) -> dict[str, Arrays]:
    """Graph inputs and `score`. The first two users' sequences are full, and empty."""
    rng, cases = np.random.default_rng(0), {}
    for name, shape in SHAPES.items():
        ours, theirs = _Draw(peer, columns, shape, rng).both()
        rows = {key: torch.tensor(each, device=device) for key, each in theirs.items()}
        try:
            scores = peer.score(rows)
        except Exception as error:  # it is another library's code, and may raise anything
            raise InputError(
                f"the model's own forward fails on its features ({type(error).__name__}: {error})"
            ) from error
        cases[f"{peer.library} {name}"] = ours | {
            SCORE: scores.float().cpu().numpy().reshape(shape)
        }
    return cases


class _Draw:
    def __init__(
        self, peer: Peer, columns: PeerColumns, shape: tuple[int, int], rng: np.random.Generator
    ) -> None:
        self._features, self._columns, self._shape, self._rng = peer.features, columns, shape, rng
        self._ours: Arrays = {}
        self._counts: Arrays = {}

    def both(self) -> tuple[Arrays, Arrays]:
        """The requests, and the same as the peer's rows: one for each candidate."""
        theirs = {}
        for each in self._features:
            theirs[each.name] = self._values(each)
            if each.counter:
                theirs[each.counter] = self._count(each)[:, None]
        return self._ours, {
            name: np.broadcast_to(x, self._shape + x.shape[2:]).reshape(-1, *x.shape[2:])
            for name, x in theirs.items()
        }

    def _values(self, feature: Feature) -> np.ndarray:
        """As the peer has them, `[U, 1 or N, ...]`. Ours are kept."""
        column = self._columns.columns[column_name(feature)]
        group = Group.USER if column.role == Role.USER else Group.CANDIDATE
        group = Group.HISTORY if feature.past_of else group
        shape = self._shape if group == Group.CANDIDATE else self._shape[:1]
        if (name := f"{group}.{column.name}") not in self._ours:
            self._ours[name] = self._draw(feature, shape)
        values = self._ours[name] if group == Group.CANDIDATE else self._ours[name][:, None]
        if feature.table is None:
            return values
        return np.append([feature.padding] * FIRST_ID, self._columns.ids[column.name].integers)[
            values
        ]

    def _draw(self, feature: Feature, shape: tuple[int, ...]) -> np.ndarray:
        column = self._columns.columns[column_name(feature)]
        if feature.table is None:
            return self._rng.standard_normal((*shape, *codec_of(column).shape(0)), np.float32)
        # Ids that each of the column's tables has, and that DeepCTR-Torch's floats can hold.
        tables = (x.table for x in self._features if column_name(x) == column.name)
        size = min(EXACT_IN_FLOAT32, *(len(each) for each in tables if each is not None))
        usable = FIRST_ID + np.flatnonzero(self._columns.ids[column.name].integers < size)
        if not feature.is_sequence:
            return self._rng.choice(usable, shape)
        places = np.arange(self._places(feature))
        is_real = places < self._count(feature).reshape(-1, *[1] * len(shape))
        return np.where(is_real, self._rng.choice(usable, (*shape, len(places))), PADDING)

    def _places(self, feature: Feature) -> int:
        is_fixed = feature.length or any(x.reads_padding for x in self._together(feature))
        length = self._columns.lengths[feature]
        return length if is_fixed else min(length, LONGEST)

    def _together(self, feature: Feature) -> list[Feature]:
        """The sequences that are as long as this one."""
        return [x for x in self._columns.lengths if _counter(x) == _counter(feature)]

    def _count(self, feature: Feature) -> np.ndarray:
        if (counter := _counter(feature)) not in self._counts:
            most = min(map(self._places, self._together(feature)))
            self._counts[counter] = self._rng.integers(most + 1, size=self._shape[0])
            self._counts[counter][:2] = most, 0
        if feature.past_of:
            self._ours[HISTORY_LENGTH] = self._counts[counter]
        return self._counts[counter]


def _counter(feature: Feature) -> str:
    return feature.counter or (HISTORY_LENGTH if feature.past_of else feature.name)
