"""A bundle above protobuf's 2 GB: exported, verified, moved and served, with each step's memory.

python -m benchmarks.large_bundle ['{"portable": true}' or other keywords of export_run]

The run is an untrained DIN with nine million items of width 64. Each step is a process of its own.
"""

import json
import os
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.report import RESULTS, print_markdown

ITEMS, WIDTH = 9_000_000, 64
# Ids from all over the table, so that some rows lie past the first 2 GB of its file.
HISTORY, CANDIDATES = ([f"i{n}" for n in range(ITEMS - 1, 0, -ITEMS // k)] for k in (50, 256))
REQUEST = {"history": {"item": HISTORY}, "candidates": {"item": CANDIDATES}}


def write_run(folder: Path) -> None:
    """Also writes PyTorch's scores for the request."""
    import torch

    from ctr_infer.encoding import Encoding, Vocabulary
    from ctr_infer.layers.batch import Batch
    from ctr_infer.models import MODELS
    from ctr_infer.runtime.request import RequestEncoder
    from ctr_infer.schema import Column, Kind, Layout, Role, Schema, input_names
    from ctr_infer.storage.arrays import save_arrays
    from ctr_infer.storage.manifest import RUN
    from ctr_infer.training import run
    from ctr_infer.training.weights import save_tensors, state_of

    ids = Vocabulary(f"i{n}" for n in range(ITEMS))
    schema = Schema(Layout.EVENTS, (Column("item", Role.ITEM, Kind.CATEGORY, len(ids)),), "item")
    encoding, settings = Encoding(schema, {"item": ids}), {"embedding_dim": WIDTH}
    torch.manual_seed(0)
    model = MODELS["din"](schema, MODELS["din"].Settings.parse(settings)).eval()
    model.requires_grad_(False).embed.item.kinds["category"].table.mul_(
        100
    )  # so that each row matters
    inputs = RequestEncoder(encoding, input_names(model.inputs)).encode(
        None, context=None, **REQUEST
    )
    np.save(folder / "expected.npy", model.score(Batch.from_inputs(inputs))[0])

    (folder := folder / "run").mkdir()
    save_tensors(folder / run.WEIGHTS, state_of(model))
    encoding.save(folder)
    labels = np.arange(len(CANDIDATES))[None] % 2
    rows = inputs | {"labels": labels, "weights": np.ones_like(labels)}
    save_arrays(folder / run.VALIDATION_SAMPLE, {"request": rows})
    described = {"model": "din", "task": model.task, "settings": asdict(model.settings)}
    untrained = {"training": {}, "metrics": {}, "synthetic": True, "scores": "ranking"}
    RUN.seal(folder, described | untrained | {"schema": schema.to_dict()})


def export(folder: Path, options: str = "{}") -> None:
    from ctr_infer import export_run, load_run

    bundle = export_run(load_run(folder / "run"), folder / "bundle", **json.loads(options))
    size = sum(path.stat().st_size for path in bundle.folder.rglob("*"))
    print(f"A bundle of {size / 1e9:.2f} GB, verified to {bundle.manifest['export_error']}")


def serve(folder: Path) -> None:
    from ctr_infer import Ranker

    ranker = Ranker((folder / "bundle").rename(folder / "moved elsewhere"))
    expected = np.load(folder / "expected.npy")
    difference = np.abs(ranker.score(**REQUEST) - expected).max()
    print(f"Scores with a spread of {expected.std():.1e} are {difference:.1e} from PyTorch's")
    is_rounded = "embeddings" in ranker.bundle.manifest
    assert difference <= (expected.std() / 10 if is_rounded else 1e-5)


def measured(step: str, *arguments: str) -> list[str]:
    process = subprocess.Popen([sys.executable, "-m", __spec__.name, step, *arguments])
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{step} failed")
    peak, seconds = usage.ru_maxrss * 1024, usage.ru_utime + usage.ru_stime
    return [step, f"{peak / 1e9:.2f}", f"{peak / (4 * ITEMS * WIDTH):.2f}", f"{seconds:.0f}"]


STEPS = {each.__name__: each for each in (write_run, export, serve)}

if __name__ == "__main__":
    if sys.argv[1:] and sys.argv[1] in STEPS:
        STEPS[sys.argv[1]](Path(sys.argv[2]), *sys.argv[3:])
    else:
        RESULTS.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=RESULTS) as scratch:
            rows = [
                measured("write_run", scratch),
                measured("export", scratch, *sys.argv[1:]),
                measured("serve", scratch),
            ]
        print_markdown(["Step", "Peak memory, GB", "In copies of the table", "CPU seconds"], rows)
