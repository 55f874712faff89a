"""Training speed on one thread: the core against PyTorch, and DIEN against torch-rechub."""

import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from torch import Tensor, nn

from benchmarks import rechub
from benchmarks.report import beauty_samples, print_markdown
from benchmarks.torch_gru import TorchGRU
from ctr_infer import TrainingOptions
from ctr_infer.bench.timing import Contender, alternate
from ctr_infer.bench.workloads import WORKLOADS
from ctr_infer.data import load_dataset
from ctr_infer.layers import GRU, InterestEvolution
from ctr_infer.models import MODELS
from ctr_infer.ops import reference_ops
from ctr_infer.reporter import SILENT
from ctr_infer.training.loop import Trainer

WIDTH = 36
ROUNDS = 2


def core() -> None:
    """Forward and backward through the extractor, the attention and the AUGRU, on `rows`."""
    rows = WORKLOADS["rows"]
    histories = torch.randn(4, rows.users, rows.steps, WIDTH).unbind()
    queries, lengths = torch.randn(rows.users, 1, WIDTH), torch.full((rows.users,), rows.steps)
    extract, evolve = GRU(WIDTH, WIDTH), InterestEvolution(WIDTH, WIDTH)

    def gradients(first: nn.Module) -> Contender:
        def run(number: int) -> tuple[Tensor, ...]:
            history = histories[number % len(histories)].detach().requires_grad_()
            loss = evolve(first(history, lengths), lengths, queries).square().mean()
            return torch.autograd.grad(loss, [history, *first.parameters(), *evolve.parameters()])

        return run

    contenders = {
        "eager": reference_ops()(gradients(TorchGRU(extract))),
        "fused": gradients(extract),
    }
    torch.testing.assert_close(contenders["fused"](0), contenders["eager"](0), rtol=1e-3, atol=1e-7)
    eager, fused = (each.median_ms for each in alternate(contenders, 4).values())
    row = ["Forward and backward, ms", f"{eager:.1f}", f"{fused:.1f}", f"{eager / fused:.1f}x"]
    print_markdown(["Sequence core", "PyTorch eager", "Fused", "Ratio"], [row])


def whole_epochs(scratch: Path) -> None:
    """Epochs in turn, batching included. torch-rechub gets both its usual batch size and ours."""
    dataset = load_dataset(beauty_samples(), scratch, seed=0)
    model = MODELS["dien"](dataset.schema, MODELS["dien"].Settings())
    ours, theirs = (
        Trainer(model, dataset, TrainingOptions(device="cpu"), SILENT),
        rechub.make_trainer(rechub.make_model("dien", dataset.schema)),
    )
    epochs = {f"ctr-infer, batches of {ours.recipe.batch_size}": lambda: ours.train_epoch("")}
    for size in 256, ours.recipe.batch_size:
        batches = rechub.loader(dataset, dataset.train, size, shuffle=True)
        epochs[f"torch-rechub, batches of {size}"] = lambda b=batches: theirs.train_one_epoch(b)
    rates: dict[str, list[float]] = {name: [] for name in epochs}
    for _ in range(ROUNDS):
        for name, epoch in epochs.items():
            start = time.perf_counter()
            with rechub.no_progress_bars():
                epoch()
            rates[name].append(len(dataset.train) / (time.perf_counter() - start))
    medians = {name: np.median(each) for name, each in rates.items()}
    best = next(iter(medians.values()))
    rows = ([name, f"{rate:,.0f}", f"{best / rate:.1f}x"] for name, rate in medians.items())
    print_markdown(["DIEN on amazon-beauty", "Samples/s", "Our lead"], rows)


if __name__ == "__main__":
    torch.set_num_threads(1)
    torch.manual_seed(0)
    core()
    with TemporaryDirectory() as folder:
        whole_epochs(Path(folder))
