"""From a user's files to batches of encoded arrays. Nothing here imports torch.

Each folder uses only those before it: `read`, `infer`, `prepare`, `batches`, `requests`.
No step holds a value for every row. DuckDB spills to disk, and numpy works in `arrays.chunks`.
"""

from ctr_infer.data.batches.dataset import Dataset, load_dataset
from ctr_infer.data.batches.next_items import NextItems
from ctr_infer.data.batches.split import Rows, Split
from ctr_infer.data.options import DataOptions
from ctr_infer.data.prepare.synthetic import write_synthetic_log
from ctr_infer.data.requests.scoring import ScoringRows, read_for_scoring

__all__ = [
    "DataOptions",
    "Dataset",
    "NextItems",
    "Rows",
    "ScoringRows",
    "Split",
    "load_dataset",
    "read_for_scoring",
    "write_synthetic_log",
]
