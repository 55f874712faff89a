"""A training step must not wait for a GPU. Torch's `meta` device stands in for one.

It holds no values, so whatever would read one back raises an error. That shows the waits in our
code, but not those inside torch's CUDA kernels.
"""

import math
import weakref

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from torch.utils._python_dispatch import TorchDispatchMode
from variety import make

from ctr_infer import InputError, TrainingOptions
from ctr_infer.data import load_dataset
from ctr_infer.layers.batch import Batch
from ctr_infer.layers.sequence.next_item import drawn_steps
from ctr_infer.models import MODELS
from ctr_infer.ops.masking import real_steps
from ctr_infer.reporter import SILENT
from ctr_infer.runtime.random_inputs import random_inputs
from ctr_infer.training import loop
from ctr_infer.training.checkpoints.checkpointer import Checkpointer
from ctr_infer.training.optim.optimiser import Optimiser
from ctr_infer.training.weights import load_note, save_tensors

META = torch.device("meta")


class Waits(TorchDispatchMode):
    """Notes the copies that a GPU would be waited for. Those to the host give zeros."""

    def __init__(self):
        super().__init__()
        self.copies = []

    def __torch_dispatch__(self, operator, types, arguments=(), keywords=None):
        keywords = keywords or {}
        if operator is torch.ops.aten.lift_fresh.default and arguments[0].is_meta:
            self.copies.append("from a list")
        if operator is torch.ops.aten._to_copy.default:
            (source,) = arguments
            target = keywords.get("device", source.device)
            if source.is_meta and target != META:
                self.copies.append("to the host")
                return torch.zeros(source.shape, dtype=source.dtype)
            if target != source.device and not keywords.get("non_blocking"):
                self.copies.append("to the device")
        return operator(*arguments, **keywords)


@pytest.fixture(scope="module")
def dataset(few_rows, tmp_path_factory):
    return load_dataset(few_rows, tmp_path_factory.mktemp("data"), seed=0)


def trainer_of(name, dataset, checkpointer=None, **settings):
    model = MODELS[name](dataset.schema, MODELS[name].Settings(**settings))
    options = TrainingOptions(device="cpu", batch_size=32)
    return loop.Trainer(model, dataset, options, SILENT, checkpointer)


@pytest.mark.usefixtures("large_tables")
@pytest.mark.parametrize(
    ("name", "settings"),
    [("dien", {"retrieval_dim": 0}), ("dien", {}), ("deepfm", {}), ("youtube-dnn", {})],
)
def test_a_step_reads_nothing_back(dataset, name, settings):
    trainer = trainer_of(name, dataset, **settings)
    trainer.objective.device = META
    trainer.optimiser = Optimiser(trainer.model.to(META), trainer.recipe, 10, continues=False)
    rows = trainer.objective.train.batches(32, seed=0)[0]
    with trainer.optimiser.epoch(), Waits() as waits:
        assert trainer.step(rows).is_meta
    assert waits.copies == []


@pytest.mark.parametrize("variant", ["dien", "deepfm"])
def test_a_model_with_every_kind_of_column_copies_nothing_as_it_runs(variant):
    model = make(variant)
    inputs = random_inputs(model.inputs, 3, 2, 5, np.random.default_rng(0))
    model, batch = model.to(META), Batch.from_inputs(inputs, META)
    with Waits() as waits:
        model(batch).sum().backward()
    assert waits.copies == []


def test_a_loss_that_is_not_finite_stops_training_before_the_next_checkpoint(dataset, monkeypatch):
    class Spoiler(Checkpointer):
        saves = 0

        def is_due(self, *, between_epochs):
            return True

        def save(self, tensors, progress):
            self.saves += 1
            trainer.model.bias.data.fill_(math.nan)

    monkeypatch.setattr(loop, "SYNC_STEPS", 3)
    trainer = trainer_of("lr", dataset, spoiler := Spoiler())
    with pytest.raises(InputError, match="training loss became nan"):
        trainer.train_epoch("")
    assert spoiler.saves == 1


def test_a_gpus_draw_of_steps_is_uniform_over_those_with_a_next():
    torch.manual_seed(0)
    real = real_steps(torch.tensor([0, 5, 1, 2, 3, 0]), 5)
    shares = drawn_steps(real, 70_000).bincount(minlength=30).view(6, 5) / 70_000
    expected = real_steps(torch.tensor([0, 4, 0, 1, 2, 0]), 5) / 7
    assert torch.equal(shares > 0, expected > 0)
    torch.testing.assert_close(shares, expected, atol=0.005, rtol=0)
    assert (drawn_steps(real_steps(torch.tensor([1, 0]), 2), 9) + 1).max() < 4
    assert len(drawn_steps(real[:, :1], 9)) == 0


def test_a_checkpoint_holds_one_copy_on_the_host_at_a_time(tmp_path):
    copies, most = [], []

    class Remote(torch.Tensor):
        def cpu(self):
            copy = self.as_subclass(torch.Tensor).clone()
            copies.append(weakref.ref(copy.untyped_storage()))
            most.append(sum(each() is not None for each in copies))
            return copy

    kinds = torch.bool, torch.int16, torch.bfloat16, torch.float32, torch.int64, torch.float64
    tensors = {str(kind): torch.randn(3, 5).mul(9).to(kind).T for kind in kinds}
    tensors |= {"empty": torch.zeros(0, 4), "lone é": torch.tensor(7)}
    remote = {name: each.as_subclass(Remote) for name, each in tensors.items()}
    save_tensors(tmp_path / "file", remote, note="ça")
    assert most == [1] * len(tensors)
    torch.testing.assert_close(load_file(tmp_path / "file"), tensors, atol=0, rtol=0)
    assert load_note(tmp_path / "file") == "ça"
