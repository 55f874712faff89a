"""Prepared data as a folder, and all that decides what is in it."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import mkdtemp
from typing import Any, Protocol, Self

import numpy as np

from ctr_infer.data.arrays import ArrayFile
from ctr_infer.data.detect.previous_run import refuse_respelt_vocabularies
from ctr_infer.data.options import FILES, MEMORY, DataOptions
from ctr_infer.data.prepare.cache import reuse_or_write
from ctr_infer.data.prepare.ingest import Prepared, ingest
from ctr_infer.data.prepare.partition import HeldOut
from ctr_infer.data.prepare.rows import PAST, ROWS
from ctr_infer.data.prepare.store import Store
from ctr_infer.data.prepare.synthetic import write_synthetic_log
from ctr_infer.data.prepare.trained_rows import TrainedRows
from ctr_infer.data.read.schema_file import SchemaFile
from ctr_infer.data.read.sources import Files, Origin, expand, rereadable
from ctr_infer.encoding import Encoding
from ctr_infer.schema import Schema

ARRAYS = "arrays.bin"
CONTENTS = "contents.json"


class _Noted(Protocol):
    notes: list[str]


def without_pipes(options: DataOptions, scratch: Path) -> DataOptions:
    """A pipe is copied and a table converted, so that each can be both identified and read."""
    files: dict[str, Any] = {
        name: rereadable(path, scratch, name)
        for name in FILES
        if (path := getattr(options, name)) is not None
    }
    return replace(options, **files)


@dataclass(frozen=True)
class PreparationJob:
    """What is to be prepared."""

    options: DataOptions
    declared: SchemaFile
    seed: int
    earlier: Encoding | None
    trained: TrainedRows | None
    logs: Sequence[Files]  # of earlier runs, the newest first
    scratch: Path  # outlives every data set that is prepared from these files
    holds_out: HeldOut = HeldOut.CARVED_AND_GIVEN

    @classmethod
    def of(
        cls,
        options: DataOptions,
        folder: Path,
        seed: int,
        earlier: Encoding | None,
        trained: TrainedRows | None,
        logs: Sequence[Files],
    ) -> Self:
        options = without_pipes(options, folder)
        declared = SchemaFile() if options.schema is None else SchemaFile.read(Path(options.schema))
        return cls(options, declared, seed, earlier, trained, logs, folder)

    def of_everything(self, schema: Schema) -> Self:
        options = replace(self.options, max_history=schema.max_history)
        declared = self.declared.settled_by(schema)
        return replace(self, options=options, declared=declared, holds_out=HeldOut.NOTHING)

    def with_carved_rows(self, encoding: Encoding, holds_out: HeldOut) -> Self:
        return replace(self, earlier=encoding, holds_out=holds_out)

    def run[T: _Noted](self, folder: Path, make: Callable[[Self, Prepared], T]) -> T:
        """`make` may add to the arrays when they are new, and then finds its additions there."""

        def write() -> Path:
            folder.mkdir(parents=True, exist_ok=True)
            work = Path(mkdtemp(dir=folder))  # several processes may have been given one folder
            prepared = self._ingest(work)
            if self.earlier and self.holds_out == HeldOut.CARVED_AND_GIVEN:
                refuse_respelt_vocabularies(prepared.store.encoding, self.earlier)
            make(self, prepared)
            return _save(prepared)

        def read(saved: Path) -> T:
            return make(self, _open(saved))

        if self.options.data is None or not self.options.cache:
            return read(write())
        made, note = reuse_or_write(self.options.cache, self._files, self._settings(), write, read)
        made.notes += filter(None, [note])
        return made

    def _ingest(self, work: Path) -> Prepared:
        options = self.options
        if options.data is None:
            options = replace(options, data=work / "synthetic.csv")
            write_synthetic_log(work / "synthetic.csv")
        (work / "prepared").mkdir()
        arrays = ArrayFile(work / "prepared" / ARRAYS)
        return ingest(
            options,
            self.declared,
            self.earlier,
            self.trained,
            work,
            arrays,
            self.seed,
            holds_out=self.holds_out,
            earlier_logs=self.logs,
        )

    def _files(self) -> list[Origin]:
        patterns = [*(getattr(self.options, name) for name in FILES), *self.logs]
        return [path for each in patterns if each is not None for path in expand(each)]

    def _settings(self) -> Iterator[bytes | memoryview]:
        same: dict[str, Any] = {
            name: str(x) for name in FILES if (x := getattr(self.options, name))
        }
        options = replace(self.options, **same, cache=None, memory=MEMORY)
        yield ascii((options, self.declared, self.seed, self.trained, self.holds_out)).encode()
        if self.earlier:
            catalogue = self.earlier.catalogue
            yield ascii(self.earlier.schema).encode()
            for vocabulary in (*self.earlier.vocabularies.values(), catalogue.rows):
                yield vocabulary.ids.json_members()
            yield from (np.ascontiguousarray(each).data for each in catalogue.columns.values())


def _save(prepared: Prepared) -> Path:
    arrays, encoding = prepared.store.arrays, prepared.store.encoding
    contents = {
        "schema": encoding.schema.to_dict(),
        "trained": prepared.trained.to_json(),
        "notes": prepared.notes,
        "arrays": arrays.index,
    }
    encoding.save(arrays.path.parent)
    arrays.path.with_name(CONTENTS).write_text(json.dumps(contents), "ascii")
    return arrays.path.parent


def _open(folder: Path) -> Prepared:
    contents = json.loads((folder / CONTENTS).read_bytes())
    encoding = Encoding.load(folder, Schema.from_dict(contents["schema"]))
    arrays = ArrayFile(folder / ARRAYS, contents["arrays"])
    past = Store.open(arrays, PAST, encoding) if f"{PAST}/items" in arrays.index else None
    trained = TrainedRows.from_json(contents["trained"])
    return Prepared(Store.open(arrays, ROWS, encoding), past, trained, contents["notes"])
