"""From a user's files to batches of encoded arrays. Nothing here imports torch.

files, table         files -> one DuckDB table of text
keys, infer          which column is what; with schema_file the user says so instead
doubts               unused columns that look like the time or the label
numbers, times       text -> typed values, refusing what is ambiguous
stage, lists         typed rows, and the events inside list columns
unnamed_lists        a history that is known only by the ids it holds
padding              what fills the ends of list columns
partition, learn     train, valid and test; vocabularies, statistics and the catalogue
windows              samples of one user, where no column says so
earlier              what a new log takes from the run that it continues
arrays, store        encoded rows in a memory-mapped file
samples              each row's slice of history
negatives, recency   what an epoch draws
shuffle, split       batches
next_items           the same for retrieval
history_log          checks a log that rows are scored against
ingest, scoring      the two ways through all of the above
trained_rows         keeps an earlier run's training rows from being held out
queries              the users of a file, for retrieval
catalogue_file       the items of a file, for re-indexing
prepared, cache      the result as a folder, kept for the next run

No step holds a value for every row. DuckDB spills to disk, and numpy works in `arrays.chunks`.
"""

from ctr_infer.data.dataset import Dataset, prepare
from ctr_infer.data.next_items import NextItems
from ctr_infer.data.options import DataOptions
from ctr_infer.data.scoring import ScoringRows, read_for_scoring
from ctr_infer.data.split import Rows, Split
from ctr_infer.data.synthetic import write_synthetic_log

__all__ = [
    "DataOptions",
    "Dataset",
    "NextItems",
    "Rows",
    "ScoringRows",
    "Split",
    "prepare",
    "read_for_scoring",
    "write_synthetic_log",
]
