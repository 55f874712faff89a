"""A retrieval model's vectors for the whole catalogue, and each user's best among them."""

import numpy as np
import torch
from torch import Tensor

from ctr_infer.encoding import Encoding
from ctr_infer.evaluation.lists import DEPTH, NOTHING
from ctr_infer.evaluation.queries import Lister, Queries
from ctr_infer.layers.batch import Batch, Columns, on_device
from ctr_infer.models import RetrievalModel
from ctr_infer.schema import FIRST_ID

ITEMS_AT_ONCE = 1 << 15


def retrievable(model: RetrievalModel, encoding: Encoding) -> range:
    """The catalogue's rows that the model tells apart: untrained items need attributes."""
    describes_any = model.has_item_tower and len(encoding.catalogue.columns) > 1
    return range(
        FIRST_ID, len(encoding.catalogue.rows if describes_any else encoding.item_vocabulary)
    )


def item_columns(encoding: Encoding, rows: np.ndarray, device: torch.device | None) -> Columns:
    columns = encoding.catalogue.columns
    return {name: on_device(columns[name][rows], device) for name in columns}


@torch.no_grad()
def catalogue_vectors(
    model: RetrievalModel, encoding: Encoding, device: torch.device | None = None
) -> Tensor:
    """`[items, D]`, for the `retrievable` rows."""
    rows = np.asarray(retrievable(model, encoding))
    parts = np.split(rows, range(ITEMS_AT_ONCE, len(rows), ITEMS_AT_ONCE))
    return torch.cat([model.served_item_vectors(item_columns(encoding, x, device)) for x in parts])


def lister_of(
    model: RetrievalModel, items: Tensor, *, keep_seen: bool, depth: int = DEPTH
) -> Lister:
    """Searches its `catalogue_vectors`."""
    wanted, longest = model.schema.inputs(), model.schema.window

    @torch.no_grad()
    def lister(queries: Queries) -> np.ndarray:
        users = model(Batch.from_inputs(queries.inputs(wanted, longest), items.device))
        return best_unseen(users, items, queries.barred(keep_seen), depth)

    return lister


def best_unseen(
    users: Tensor, items: Tensor, seen: list[np.ndarray], depth: int = DEPTH
) -> np.ndarray:
    """`[U, depth]` rows of the catalogue by inner product, without each user's `seen` ones."""
    owners = np.repeat(np.arange(len(seen)), [len(each) for each in seen])
    owned = np.concatenate(seen) - FIRST_ID
    scores = [users.new_full((len(users), depth), -torch.inf)]
    indices = [torch.full_like(scores[0], NOTHING, dtype=torch.int64)]
    for start in range(0, len(items), ITEMS_AT_ONCE):
        block = users @ items[start : start + ITEMS_AT_ONCE].T
        inside = (owned >= start) & (owned < start + block.shape[1])
        block[owners[inside], owned[inside] - start] = -torch.inf
        best = block.topk(min(depth, block.shape[1]), sorted=False)
        scores.append(best.values)
        indices.append(best.indices + start + FIRST_ID)
    values, places = torch.cat(scores, 1).topk(depth)
    return torch.cat(indices, 1).gather(1, places).where(values > -torch.inf, NOTHING).cpu().numpy()
