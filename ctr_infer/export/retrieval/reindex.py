"""Gives a two-tower bundle a new catalogue, with neither its run nor PyTorch."""

import shutil
from pathlib import Path

import numpy as np

from ctr_infer.data.options import Data
from ctr_infer.data.requests.catalogue_file import offered_rows, read_catalogue
from ctr_infer.errors import InputError
from ctr_infer.export.retrieval.index import MOST_QUERIES, write_index
from ctr_infer.reporter import SILENT, Reporter
from ctr_infer.runtime.bundle import ITEM_MODEL, Bundle
from ctr_infer.runtime.index import CLUSTERS, ITEM_ROWS, ITEM_VECTORS
from ctr_infer.runtime.random_inputs import random_inputs
from ctr_infer.runtime.session import open_session, scorer
from ctr_infer.schema import Group
from ctr_infer.storage.manifest import BUNDLE
from ctr_infer.storage.staging import staged

ITEMS_AT_ONCE = 1 << 14
PROBING_HISTORY = 10


def reindex(
    bundle: str | Path,
    items: Data,
    out: str | Path | None = None,
    *,
    overwrite: bool = False,
    reporter: Reporter = SILENT,
) -> Bundle:
    """Writes a bundle that recommends exactly the `items` of a file or a table.

    `out` defaults to `bundle`. Items that are no longer listed are still understood in a history.
    """
    old, out = Bundle(bundle), Path(out or bundle)
    _check_reindexable(old)
    with staged(out, BUNDLE, overwrite=overwrite, synthetic=False) as stage:
        reporter.begin("Reading the catalogue")
        notes: list[str] = []
        encoding, rows = read_catalogue(items, old.encoding, stage.scratch, notes)
        read = [name.partition(".")[2] for name in old.manifest["item_model"]["inputs"]]
        before = old.encoding, np.load(old.folder / ITEM_ROWS)
        rows = offered_rows(*before, encoding, rows, read, notes)
        for note in notes:
            reporter.note(note)

        reporter.begin("Indexing the items")
        columns = {f"{Group.CANDIDATE}.{name}": encoding.catalogue.columns[name] for name in read}
        describe = scorer(open_session(old.folder / ITEM_MODEL, threads=None, fused=False))
        parts = np.split(rows, range(ITEMS_AT_ONCE, len(rows), ITEMS_AT_ONCE))
        vectors = [describe({n: c[part][None] for n, c in columns.items()})[0] for part in parts]
        index = old.manifest["index"]
        share = index.get("probes", 0) / index.get("clusters", 1)
        index = write_index(stage.folder, np.concatenate(vectors), rows, _random_users(old), share)
        encoding.save(stage.folder)
        _copy_the_rest(old, stage.folder)

        files = old.manifest["files"]
        own = {"format", "format_version", "files"}
        description = {key: value for key, value in old.manifest.items() if key not in own}
        description["index"] = index | {"users": "synthetic"}
        BUNDLE.seal(stage.folder, description, [name for name in files if not files[name]])
    return Bundle(out)


def _check_reindexable(bundle: Bundle) -> None:
    if "item_model" not in bundle.manifest:
        raise InputError(
            f"{bundle.folder} holds {bundle.manifest['model']}, which has no item tower; only "
            "two-tower can be re-indexed"
        )
    if bundle.takes_raw_ids:
        raise InputError(
            f"{bundle.folder} has its catalogue inside model.onnx; export it without --raw-ids"
        )


def _random_users(bundle: Bundle) -> np.ndarray:
    """Vectors by which to tune an approximate index, since a bundle keeps no real user's."""
    rng = np.random.default_rng(0)
    inputs = random_inputs(bundle.inputs, MOST_QUERIES, 0, PROBING_HISTORY, rng, ragged=True)
    return scorer(open_session(bundle.encoded_path, threads=None, fused=False))(inputs)


def _copy_the_rest(old: Bundle, folder: Path) -> None:
    for name in old.manifest["files"].keys() - {ITEM_VECTORS, ITEM_ROWS, CLUSTERS}:
        if (old.folder / name).exists() and not (folder / name).exists():
            (folder / name).parent.mkdir(exist_ok=True)
            shutil.copyfile(old.folder / name, folder / name)
