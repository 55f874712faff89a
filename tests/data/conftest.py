"""Small files in, and batches decoded back to the values that the files held."""

import itertools
import os
from pathlib import Path

import numpy as np
import pytest

from ctr_infer.data import DataOptions, load_dataset
from ctr_infer.schema import FIRST_ID, HISTORY_LENGTH, PADDING, UNKNOWN, Group, Kind

FILE_OPTIONS = ("data", "valid", "test", "items", "users", "history", "schema")


@pytest.fixture
def write(tmp_path):
    """`write(content, name)` makes a file of text, bytes, or rows of cells."""

    def write(content, name="data.csv"):
        if isinstance(content, list):
            content = "".join(",".join(map(str, row)) + "\n" for row in content)
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def pipe():
    """`pipe(text)` is a path that can be read once, as `<(cat file)` is."""
    ends = []

    def pipe(text):
        end, start = os.pipe()
        ends.append(end)
        with os.fdopen(start, "w", encoding="utf-8") as file:
            file.write(text)
        return Path(f"/dev/fd/{end}")

    yield pipe
    for end in ends:
        os.close(end)


@pytest.fixture
def load(write, tmp_path):
    """`load_dataset`, where a file option may also be the file's content."""
    folders = (tmp_path / f"prepared{i}" for i in itertools.count())

    def load(data, seed=0, **options):
        options["data"] = data
        for name in FILE_OPTIONS:
            if isinstance(options.get(name), str | bytes | list):
                options[name] = write(
                    options[name], f"{name}.{'toml' if name == 'schema' else 'csv'}"
                )
        return load_dataset(DataOptions(**options), next(folders), seed=seed)

    return load


def _raw(encoding, column, value):
    if not column.kind.has_vocabulary:
        return None if np.all(value != value) else value.tolist()
    if column.kind == Kind.WEIGHTED and np.ndim(value):
        return {_raw(encoding, column, int(i)): weight for i, weight in value.tolist() if i}
    if column.kind.is_list and np.ndim(value):
        return [_raw(encoding, column, each) for each in value if each != PADDING]
    assert value != PADDING
    return "?" if value == UNKNOWN else encoding.vocabulary(column).ids[value - FIRST_ID]


def _decode(encoding, inputs):
    users, candidates = inputs[f"candidate.{encoding.schema.item}"].shape
    for u, n in np.ndindex(users, candidates):
        row = {}
        for each in (each for each in encoding.schema.inputs() if each.name in inputs):
            value = inputs[each.name][u]
            if each.group == Group.HISTORY:
                steps = value[: inputs[HISTORY_LENGTH][u]]
                row[each.name] = [_raw(encoding, each.column, step) for step in steps]
            else:
                value = value[n] if each.group == Group.CANDIDATE else value
                row[each.name] = _raw(encoding, each.column, value)
        yield row


@pytest.fixture(scope="session")
def decode():
    """`decode(encoding, inputs)`: a dict of raw values for each candidate; "?" is unknown."""
    return lambda encoding, inputs: list(_decode(encoding, inputs))


@pytest.fixture(scope="session")
def rows_of():
    """`rows_of(dataset, *parts)`: the decoded rows, with their `label`, `weight` and `user`."""

    def rows_of(dataset, *parts):
        splits = [getattr(dataset, part) for part in parts or ("train", "valid", "test")]
        return [
            {**row, "label": label, "weight": weight, "user": user}
            for split in filter(None, splits)
            for batch in split.batches(64)
            for row, label, weight, user, is_real in zip(
                _decode(dataset.encoding, batch.inputs),
                batch.labels.ravel().tolist(),
                batch.weights.ravel().tolist(),
                batch.users.repeat(batch.labels.shape[1]).tolist(),
                batch.mask.ravel(),
                strict=True,
            )
            if is_real
        ]

    return rows_of
