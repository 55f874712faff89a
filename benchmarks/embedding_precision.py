"""What fp16 and int8 tables cost on the whole of amazon-beauty's test file, scored by the bundle.

python -m benchmarks.embedding_precision [MODEL ...]

The default is DIEN. Runs are kept until the code changes.
"""

import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import get_args

import numpy as np
from sklearn.metrics import roc_auc_score

from benchmarks.report import RESULTS, beauty_samples, print_markdown
from ctr_infer import Run, TrainingOptions, export_run, load_run, score_file, train
from ctr_infer.export.passes.rounding import EmbeddingPrecision


def beauty_run(model: str) -> Run:
    folder = RESULTS / "runs" / f"{model}-beauty"
    if folder.exists():
        return load_run(folder)
    return train(model, folder, beauty_samples(), options=TrainingOptions(threads=1, device="cpu"))


def rows(model: str, scratch: Path) -> Iterator[list[str]]:
    run, test = beauty_run(model), Path(str(beauty_samples().test))
    labels, aucs = np.loadtxt(test, delimiter="\t", usecols=0, comments=None), []
    for precision in get_args(EmbeddingPrecision):
        bundle = export_run(run, scratch / f"{model}-{precision}", embedding_precision=precision)
        score_file(bundle.folder, test, scratch / "scores.csv", threads=1)
        aucs.append(roc_auc_score(labels, np.loadtxt(scratch / "scores.csv", skiprows=1)))
        tables = bundle.manifest.get("embeddings")
        yield [
            f"{model}, {precision}",
            f"{bundle.model_path.stat().st_size:,}",
            f"{tables['fp32_bytes'] / tables['bytes']:.2f}x" if tables else "",
            f"{aucs[-1]:.6f}",
            f"{aucs[-1] - aucs[0]:+.6f}" if tables else "",
            f"{tables['auc'] - tables['fp32_auc']:+.6f}" if tables else "",
        ]


if __name__ == "__main__":
    header = ["Tables", "model.onnx, bytes", "Smaller by", "Test AUC", "Change", "In the manifest"]
    with TemporaryDirectory() as scratch:
        models = sys.argv[1:] or ["dien"]
        print_markdown(header, (row for model in models for row in rows(model, Path(scratch))))
