"""Large tables, updated row by row."""

import numpy as np
import pytest
import torch
from variety import VARIANTS, make

from ctr_infer import DataOptions, TrainingOptions
from ctr_infer.data import load_dataset
from ctr_infer.layers.batch import Batch
from ctr_infer.layers.table import Table, tables_of
from ctr_infer.models import MODELS
from ctr_infer.reporter import SILENT
from ctr_infer.runtime.random_inputs import random_inputs
from ctr_infer.training.device import repeatable
from ctr_infer.training.loop import Trainer
from ctr_infer.training.optim import row_optimiser
from ctr_infer.training.optim.row_optimiser import RowOptimiser

ROWS, RATE, DECAY, SHARE = 200, 0.01, 0.1, 0.02


def optimised(width=3, decay=DECAY):
    torch.manual_seed(0)
    table = Table(torch.nn.Parameter(torch.randn(ROWS, width)))
    table.reads, average = [], table.table.detach().clone()
    return table, average, RowOptimiser(table, average, RATE, decay)


@pytest.mark.parametrize(("block", "tolerance"), [(ROWS, 1e-5), (64, 1e-2)])
def test_one_column_follows_torchs_adamw_without_momentum(block, tolerance, monkeypatch):
    monkeypatch.setattr(row_optimiser, "BLOCK_ROWS", block)
    monkeypatch.setattr(row_optimiser, "RESCALE_STEPS", 32)
    table, average, ours = optimised(width=1)
    whole, whole_average = average.clone().requires_grad_(), average.clone()
    theirs = torch.optim.Adam([whole], RATE, betas=(0.0, 0.999))
    for step in range(1, 101):
        for rows in torch.randint(ROWS - 20, (2, 4, 5)):
            (table.lookup(rows) - 3).square().sum().backward()
            (whole[rows] - 3).square().sum().backward()
        ours.step(*ours.gradient(), step, SHARE)
        theirs.step()
        theirs.zero_grad()
        whole_average.lerp_(whole.detach().mul_(1 - RATE * DECAY), SHARE)
    ours.settle(step)
    assert (whole - whole_average).abs().mean() > 0.05
    torch.testing.assert_close(table.table, whole, atol=tolerance, rtol=0)
    torch.testing.assert_close(average, whole_average, atol=tolerance, rtol=0)


@pytest.mark.usefixtures("large_tables")
def test_a_step_touches_only_its_rows_and_one_block():
    table, average, ours = optimised()
    before = average.clone()
    table.lookup(torch.tensor([3, 190, 3])).sum().backward()
    ours.step(*ours.gradient(), 1, SHARE)
    assert table.table.grad is None
    assert (table.table != before).any(1).nonzero()[:, 0].tolist() == [3, *range(64, 128), 190]
    assert (average != before).any(1).nonzero()[:, 0].tolist() == [*range(64, 128)]
    torch.testing.assert_close(table.table[3], before[3] - RATE)


def test_a_table_may_be_read_as_a_parameter_or_not_at_all():
    table, _, ours = optimised()
    assert [len(each) for each in ours.gradient()] == [0, 0]
    (table.table.sum() + table.lookup(torch.tensor([7])).sum()).backward()
    rows, gradient = ours.gradient()
    assert gradient[rows.argsort(), 0].tolist() == [1] * 7 + [2] + [1] * (ROWS - 8)


@pytest.mark.parametrize("penalty", ["l1", "l21"])
def test_penalties_shrink_the_rows_that_were_read_but_not_past_zero(penalty):
    table, average, ours = optimised(decay=0)
    start = average.clone()
    setattr(table, penalty, 0.5)
    ours.step(torch.tensor([0, 1]), torch.tensor([[1.0] * 3, [1e-6] * 3]), 1, SHARE)
    moved = start[0] - RATE
    direction = moved.sign() if penalty == "l1" else moved / moved.norm()
    torch.testing.assert_close(table.table[0], moved - RATE * 0.5 * direction)
    assert not table.table[1].any()
    assert torch.equal(table.table[2:], start[2:])


@pytest.mark.parametrize("variant", VARIANTS)
def test_every_models_rows_carry_the_whole_gradient(variant):
    model = make(variant)
    batch = Batch.from_inputs(random_inputs(model.inputs, 4, 5, 6, np.random.default_rng(0)))

    def backward():
        torch.manual_seed(0)
        model.zero_grad()
        model(batch).sum().backward()

    backward()
    expected = {table: table.table.grad for table in tables_of(model)}
    assert expected
    for table in expected:
        table.reads = []
    backward()
    for table, whole in expected.items():
        assert table.table.grad is None
        rows, gradient = RowOptimiser(table, None, RATE, DECAY).gradient()
        found = torch.zeros_like(whole).index_add_(0, rows, gradient)
        torch.testing.assert_close(found, whole, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("name", ["plm", "youtube-dnn"])
def test_a_model_learns_as_well_by_rows_and_is_an_ordinary_one_afterwards(
    name, small_log, tmp_path, request
):
    dataset = load_dataset(DataOptions(small_log, max_history=20), tmp_path, seed=0)

    def fitted():
        with repeatable(0, 1, torch.device("cpu")):
            model = MODELS[name](dataset.schema, MODELS[name].Settings())
            trainer = Trainer(model, dataset, TrainingOptions(epochs=2, device="cpu"), SILENT)
            return trainer, trainer.fit()[0].valid[trainer.objective.headline]

    _, whole = fitted()
    request.getfixturevalue("large_tables")
    trainer, by_rows = fitted()
    assert by_rows > whole - 0.04
    assert len(trainer.optimiser.dense) < len(list(trainer.model.parameters()))
    rows = trainer.objective.train.batches(64)[0]
    sum(trainer.objective.losses(trainer.model, rows, trainer.rng).values()).backward()
    assert all(table.table.grad.any() for table in tables_of(trainer.model))
