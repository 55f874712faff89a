"""DIEN's training: a whole step, with its batching and its optimiser.

| contender   | is                                                                  |
|-------------|---------------------------------------------------------------------|
| `fused`     | the GPU, on our kernels                                             |
| `reference` | the GPU, in the plain PyTorch that defines them                     |
| `cudnn`     | the same, with cuDNN's GRU as the extractor                         |
| `cpu`       | one thread, on our kernels                                          |
"""

from contextlib import ExitStack, nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

from benchmarks.gpu.race import GPU, Times
from benchmarks.torch_gru import TorchGRU
from ctr_infer import DataOptions, TrainingOptions
from ctr_infer.bench.timing import Contender, alternate
from ctr_infer.data import load_dataset
from ctr_infer.models import MODELS
from ctr_infer.ops import reference_ops
from ctr_infer.reporter import SILENT
from ctr_infer.training.device import repeatable
from ctr_infer.training.loop import Trainer

BATCH_SIZE = 1024
STEPS_AT_ONCE = 4  # between waits for the GPU, so that batching overlaps with it as in an epoch


def steps(data: DataOptions, scratch: Path, seconds: float) -> Times:
    """The milliseconds are those of one step."""
    dataset = load_dataset(data, scratch, seed=0)

    def contender(name: str) -> Contender:
        model: Any = MODELS["dien"](dataset.schema, MODELS["dien"].Settings())
        if name == "cudnn":
            model.extract = TorchGRU(model.extract)
        options = TrainingOptions(device="cpu" if name == "cpu" else "cuda", batch_size=BATCH_SIZE)
        trainer = Trainer(model.train(), dataset, options, SILENT)
        batches = trainer.objective.train.batches(BATCH_SIZE, 0)
        epochs.enter_context(trainer.optimiser.epoch())

        def take_steps(number: int) -> None:
            with reference_ops() if name in ("reference", "cudnn") else nullcontext():
                for step in range(number * STEPS_AT_ONCE, (number + 1) * STEPS_AT_ONCE):
                    trainer.step(batches[step % len(batches)])
            torch.cuda.synchronize()

        return take_steps

    with repeatable(0, 1, GPU), ExitStack() as epochs:
        contenders = {name: contender(name) for name in ("fused", "reference", "cudnn", "cpu")}
        times = alternate(contenders, seconds)
    return {
        name: asdict(each) | {x: asdict(each)[x] / STEPS_AT_ONCE for x in ("median_ms", "p99_ms")}
        for name, each in times.items()
    }
