"""Whether updating tables row by row learns as well as AdamW on the whole, on amazon-beauty.

Its tables are small, so they are made to count as large, in blocks of which each is brought up to
date a few times an epoch. Arguments name the models. Figures are on validation rows.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from benchmarks.report import beauty_samples, print_markdown
from ctr_infer import TrainingOptions, train
from ctr_infer.training.optim import row_optimiser

USUAL = "dien", "deepfm", "plm", "youtube-dnn"
AS_IF_LARGE = {"DENSE_ROWS": 1000, "DENSE_VALUES": 0, "BLOCK_ROWS": 512}


def validation(name: str) -> str:
    with TemporaryDirectory() as scratch:
        options = TrainingOptions(threads=1, device="cpu")
        metrics = train(name, Path(scratch, "run"), beauty_samples(), options=options).metrics
    key, value = next(iter(metrics["valid"].items()))
    return f"{key} {value:.4f}, epoch {metrics['best_epoch']}"


def row(name: str) -> list[str]:
    with patch.multiple(row_optimiser, **AS_IF_LARGE):
        by_rows = validation(name)
    return [name, validation(name), by_rows]


if __name__ == "__main__":
    print_markdown(["Model", "Whole tables", "Row by row"], map(row, sys.argv[1:] or USUAL))
