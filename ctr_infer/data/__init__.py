"""From a user's files to batches of encoded arrays. Nothing here imports torch.

Each folder uses only those before it: `read`, `detect`, `prepare`, `batches`, `requests`.
No step holds a value for every row. DuckDB spills to disk, and numpy works in `arrays.chunks`.
"""

from typing import TYPE_CHECKING

from ctr_infer.lazy import lazy_names

if TYPE_CHECKING:
    from ctr_infer.data.batches.dataset import Dataset as Dataset
    from ctr_infer.data.batches.dataset import load_dataset as load_dataset
    from ctr_infer.data.batches.next_items import NextItems as NextItems
    from ctr_infer.data.batches.split import Rows as Rows
    from ctr_infer.data.batches.split import Split as Split
    from ctr_infer.data.options import DataOptions as DataOptions
    from ctr_infer.data.prepare.synthetic import write_synthetic_log as write_synthetic_log
    from ctr_infer.data.requests.scoring import ScoringRows as ScoringRows
    from ctr_infer.data.requests.scoring import read_for_scoring as read_for_scoring

# These load on first use, so that a command's --help needs only `options`.
_HOMES = {
    "DataOptions": "options",
    "Dataset": "batches.dataset",
    "NextItems": "batches.next_items",
    "Rows": "batches.split",
    "ScoringRows": "requests.scoring",
    "Split": "batches.split",
    "load_dataset": "batches.dataset",
    "read_for_scoring": "requests.scoring",
    "write_synthetic_log": "prepare.synthetic",
}

__all__ = list(_HOMES)
__getattr__ = lazy_names(__name__, _HOMES)
