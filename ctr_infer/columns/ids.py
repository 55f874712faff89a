"""Millions of distinct ids, without a Python object for each.

    text     "7","é","9",      the inside of a JSON array, so that any program can read the file
    starts   0   4   ...       where each id begins in the text, and where one more would
    keys     sorted            an id's CRC-32 in the upper half, and its position in the lower

That is 15 bytes an id besides its own, where a list and a dict take 130.
"""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice, repeat
from json.encoder import encode_basestring_ascii as quote
from pathlib import Path
from typing import Any, Self, SupportsIndex, overload
from zlib import crc32

import numpy as np

ABSENT = -1
FEW = 1 << 17
"""So few ids get a dict as well, which finds a handful sooner than numpy can be called."""

_CHUNK = 1 << 16
_HALF = np.uint64(32)
_LOWER = np.uint64(2**32 - 1)


@dataclass(frozen=True, eq=False, repr=False)
class Ids(Sequence[str]):
    text: bytes
    starts: np.ndarray
    keys: np.ndarray  # may have positions past the end, if this is the head of a longer list

    @classmethod
    def of(cls, ids: Iterable[str]) -> Self:
        return cls(b"", np.zeros(1, np.uint32), np.zeros(0, np.uint64)).plus(ids)

    def plus(self, ids: Iterable[str]) -> Self:
        """These ids, and then the new ones."""
        texts: list[bytes | memoryview] = [self.json_members()]
        starts, keys = [self.starts - self.starts[0]], [self._own_keys()]
        count, rest = len(self), iter(ids)
        while quoted := _quoted(islice(rest, _CHUNK)):
            texts.append(b",".join(quoted) + b",")
            ends = int(starts[-1][-1]) + (np.fromiter(map(len, quoted), np.int64) + 1).cumsum()
            starts.append(ends.astype(np.uint32 if ends[-1] < 2**32 else np.uint64))
            keys.append(_hashes(quoted) | np.arange(count, count + len(quoted), dtype=np.uint64))
            count += len(quoted)
        if count == len(self):
            return self
        if len(self):
            texts.insert(1, b",")
        merged = np.concatenate(keys)
        keys.clear()
        merged.sort()
        return type(self)(b"".join(texts), np.concatenate(starts), merged)

    def head(self, count: int) -> Self:
        """The first ids. They share this list's memory."""
        return self if count >= len(self) else replace(self, starts=self.starts[: count + 1])

    def __len__(self) -> int:
        return len(self.starts) - 1

    @overload
    def __getitem__(self, index: SupportsIndex) -> str: ...
    @overload
    def __getitem__(self, index: slice) -> list[str]: ...
    def __getitem__(self, index: SupportsIndex | slice) -> str | list[str]:
        chosen = range(len(self))[index]
        if isinstance(chosen, int):
            return self[chosen : chosen + 1][0]
        if chosen.step != 1 or not chosen:
            return self.take(np.array(chosen, np.int64))
        return _parsed(self.text[self.starts[chosen.start] : self.starts[chosen.stop] - 1])

    def take(self, positions: np.ndarray) -> list[str]:
        """The ids at these positions, from 0 up, parsed together."""
        spans = map(
            slice, self.starts[positions].tolist(), (self.starts[positions + 1] - 1).tolist()
        )
        return _parsed(b",".join(map(self.text.__getitem__, spans)))

    def __iter__(self) -> Iterator[str]:
        for start in range(0, len(self), _CHUNK):
            yield from self[start : start + _CHUNK]

    def __contains__(self, text: object) -> bool:
        return isinstance(text, str) and self.find([text])[0] != ABSENT

    def find(self, texts: Sequence[str]) -> np.ndarray:
        """int64 `[n]`: the position of each, or ABSENT. An id costs no Python bytecode."""
        if len(self) <= FEW:
            found = map(self._positions.get, texts, repeat(ABSENT))
            return np.fromiter(found, np.int64, len(texts))
        quoted = _quoted(texts)
        hashes = _hashes(quoted)
        positions = np.full(len(quoted), ABSENT)
        asking = hashes.argsort()  # neighbouring searches then read the same keys
        places = self.keys.searchsorted(hashes[asking])
        while len(asking):  # once, and again for the few ids that share their hash with another
            keys = self.keys.take(places, mode="clip")
            is_alike = ((keys ^ hashes[asking]) <= _LOWER) & (places < len(self.keys))
            asking, places = asking[is_alike], places[is_alike]
            own = (keys[is_alike] & _LOWER).view(np.int64)
            # A closing quote ends each id, so none is the beginning of another.
            wanted = map(quoted.__getitem__, asking.tolist())
            same = map(self.text.startswith, wanted, self.starts.take(own, mode="clip").tolist())
            is_same = np.fromiter(same, bool, len(own)) & (own < len(self))
            positions[asking[is_same]] = own[is_same]
            asking, places = asking[~is_same], places[~is_same] + 1
        return positions

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {text: position for position, text in enumerate(self)}

    def json_members(self) -> memoryview:
        """What stands between the brackets."""
        first, end = int(self.starts[0]), int(self.starts[-1])
        return memoryview(self.text)[first : max(first, end - 1)]

    def _own_keys(self) -> np.ndarray:
        if len(self.keys) == len(self):
            return self.keys
        return self.keys[self.keys.astype(np.uint32) < len(self)]


def save_ids(lists: Mapping[str, Ids], path: Path, index_path: Path) -> None:
    """Writes `{name: ids}` as JSON, and an index with which it can be read without parsing it."""
    index: dict[str, Any] = {"names": np.array(list(lists), str)}
    with path.open("wb") as file:
        file.write(b"{")
        for i, (name, ids) in enumerate(lists.items()):
            file.write(f"{',' if i else ''}\n{quote(name)}:[".encode())
            index[f"first{i}"] = file.tell()
            index[f"sizes{i}"] = narrowed(np.diff(ids.starts))
            index[f"keys{i}"] = ids._own_keys()
            file.write(ids.json_members())
            file.write(b"]")
        file.write(b"\n}\n")
        index["bytes"] = file.tell()
    np.savez(index_path, **index)


def load_ids(text: bytes, index: Mapping[str, np.ndarray]) -> dict[str, Ids]:
    """From the two files of `save_ids`."""
    if len(text) != index["bytes"]:
        raise ValueError("its length is not its index's")
    lists = {}
    for i, name in enumerate(index["names"].tolist()):
        sizes = index[f"sizes{i}"]
        starts: np.ndarray = np.empty(len(sizes) + 1, np.uint32 if len(text) < 2**32 else np.uint64)
        starts[0], starts[1:] = index[f"first{i}"], sizes
        lists[name] = Ids(text, starts.cumsum(out=starts), index[f"keys{i}"])
    return lists


def narrowed(counts: np.ndarray) -> np.ndarray:
    """Integers from 0 up, in the smallest type that holds them."""
    return counts.astype(np.min_scalar_type(counts.max(initial=0)))


def _parsed(members: bytes) -> list[str]:
    return json.loads(f"[{members.decode('ascii')}]")


def _quoted(texts: Iterable[str]) -> list[bytes]:
    return list(map(str.encode, map(quote, texts)))


def _hashes(quoted: list[bytes]) -> np.ndarray:
    return np.fromiter(map(crc32, quoted), np.uint64, len(quoted)) << _HALF
