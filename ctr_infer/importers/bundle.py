"""From a peer's live module to a bundle, which appears only once it gives that module's scores."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import nn

from ctr_infer.data.options import Data
from ctr_infer.data.requests.catalogue_file import read_catalogue
from ctr_infer.encoding import Encoding
from ctr_infer.errors import InputError
from ctr_infer.export.bundle import publish, write_bundle
from ctr_infer.export.options import ExportOptions
from ctr_infer.export.passes.precision import TOLERANCES
from ctr_infer.export.source import Source
from ctr_infer.export.torch_precision import full_precision
from ctr_infer.export.verify.compare import first_outputs
from ctr_infer.importers import deepctr, rechub
from ctr_infer.importers.columns import PeerColumns
from ctr_infer.importers.model import ImportedModel
from ctr_infer.importers.peer import Peer
from ctr_infer.importers.proof import proofs
from ctr_infer.models.probe import evaluating
from ctr_infer.reporter import SILENT, Reporter
from ctr_infer.runtime.bundle import Bundle
from ctr_infer.runtime.replay import VerificationError, largest_difference
from ctr_infer.schema import FIRST_ID, SCORE, Role
from ctr_infer.storage.staging import Stage

_READERS = {
    ("deepctr_torch", "DIEN"): deepctr.dien,
    ("deepctr_torch", "DIN"): deepctr.din,
    ("torch_rechub", "DIEN"): rechub.dien,
    ("torch_rechub", "DIN"): rechub.din,
}


def import_model(
    model: nn.Module,
    out: str | Path,
    *,
    ids: Mapping[str, Any] | None = None,
    items: Data | None = None,
    candidate_columns: Collection[str] = (),
    padded_to: int | Mapping[str, int] | None = None,
    padding_id: str | int | None = None,
    label: str = "label",
    user: str | None = None,
    time: str | None = None,
    overwrite: bool = False,
    reporter: Reporter = SILENT,
    **export: Any,
) -> Bundle:
    """Writes a trained DIEN or DIN of torch-rechub or DeepCTR-Torch as the bundle `out`.

    Columns take the names of its user and target features. Ids are its integers, or else the raw
    ids in `ids`: by column, a mapping to those integers or a `LabelEncoder`. `items` is a file or
    table of each item's attributes, without which requests bring them. Features outside the
    attention are the user's, but for `candidate_columns`. `padded_to` is the length of its
    sequences, or of each by name, where it reads their padding. `padding_id` is no member of
    the histories and lists that the bundle is sent. `label`, `user` and `time` name those columns
    of the files that it will read. The other keywords are `export_run`'s.
    """
    how, model = ExportOptions(**export), _unwrapped(model)

    def write(stage: Stage) -> None:
        with torch.no_grad(), torch.random.fork_rng([]), evaluating(model), _in_float32(model):
            peer = _taken_apart(model)
            columns = PeerColumns(peer, ids or {}, candidate_columns, padded_to)
            encoding = columns.encoding(
                label=label,
                user=user,
                time=time,
                padding_id=padding_id,
                has_catalogue=items is not None,
            )
            cases = proofs(peer, columns, next(model.parameters()).device)
            ours = ImportedModel(peer, columns, encoding.schema).eval()
        rows = [{k: v for k, v in each.items() if k != SCORE} for each in cases.values()]
        theirs = (each[SCORE] for each in cases.values())
        _check_agreement(peer, max(map(largest_difference, first_outputs(ours, rows), theirs)))
        if items is not None:
            encoding = _with_catalogue(encoding, items, stage.scratch, reporter)
        description = {
            "model": peer.model,
            "imported_from": peer.library,
            "task": ours.task,
            "synthetic": False,
            "scores": "probability",
            "schema": encoding.schema.to_dict(),
        }
        write_bundle(Source(ours, encoding, description, rows, proofs=cases), stage, how, reporter)

    with full_precision():
        return publish(Path(out), write, how, overwrite=overwrite, synthetic=False)


def _unwrapped(model: Any) -> nn.Module:
    if not isinstance(model, nn.Module):
        raise InputError(
            f"import_model takes the model itself, not a {type(model).__name__}. Build it in its "
            "own library, and load its weights there."
        )
    if isinstance(model, nn.DataParallel | nn.parallel.DistributedDataParallel):
        return _unwrapped(model.module)
    return _unwrapped(model._orig_mod) if hasattr(model, "_orig_mod") else model  # torch.compile's


@contextmanager
def _in_float32(model: nn.Module) -> Iterator[None]:
    """A bundle computes in it. A copy will not do, as a trained model may refuse `deepcopy`."""
    own = [(x, x.data) for x in (*model.parameters(), *model.buffers()) if x.is_floating_point()]
    try:
        for tensor, data in own:
            tensor.data = data.float()
        yield
    finally:
        for tensor, data in own:
            tensor.data = data


def _with_catalogue(encoding: Encoding, items: Data, folder: Path, reporter: Reporter) -> Encoding:
    """An id that is spelt another way would be scored as zeros, without a sign."""
    notes: list[str] = []
    encoding, rows = read_catalogue(items, encoding, folder, notes)
    for name in (each.name for each in encoding.schema.with_role(Role.ITEM)):
        if name == encoding.schema.item:
            is_known = rows < len(encoding.item_vocabulary)
        else:
            is_known = encoding.catalogue.columns[name][rows] >= FIRST_ID
        if not is_known.any():
            raise InputError(
                f"the model knows no {name!r} in items=, where it expects ids such as "
                f"{encoding.vocabularies[name].ids[0]!r}. Give the mapping of raw ids in ids=."
            )
        if not is_known.all():
            notes.append(f"{name!r} is missing or unknown for {1 - is_known.mean():.1%} of items.")
    for note in notes:
        reporter.note(note)
    return encoding


def _taken_apart(model: nn.Module) -> Peer:
    for cls in type(model).__mro__:
        if read := _READERS.get((cls.__module__.partition(".")[0], cls.__name__)):
            return read(model)
    raise InputError(
        f"cannot import {type(model).__module__}.{type(model).__name__}; import_model takes the "
        "DIEN or DIN of torch-rechub or DeepCTR-Torch"
    )


def _check_agreement(peer: Peer, difference: float) -> None:
    if not difference <= TOLERANCES["fp32"]:
        raise VerificationError(
            f"the model's scores are {difference:.1e} from those of {peer.library}'s "
            f"{peer.model.upper()} with its weights, and the limit is {TOLERANCES['fp32']:.0e}. "
            "Has its forward or one of its layers been changed?"
        )
