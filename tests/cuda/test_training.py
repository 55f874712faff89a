"""Training on a GPU, against the same on the CPU."""

import copy

import pytest
import torch
from gpu_marks import needs_gpu

import ctr_infer
from ctr_infer.layers.table import Table, random_vectors
from ctr_infer.training.device import repeatable
from ctr_infer.training.optim.row_optimiser import RowOptimiser

pytestmark = needs_gpu


@pytest.mark.parametrize("width", [1, 18])
@pytest.mark.parametrize("by_rows", [False, True])
def test_a_table_learns_as_on_the_cpu_repeats_itself_and_leaves_padding_alone(by_rows, width):
    torch.manual_seed(0)
    start = Table(random_vectors(5000, width))
    ids = (5000 * torch.rand(3, 500, 100) ** 8).long()  # a third are 0, which stands for padding
    slopes = torch.randn(3, 500, 100, width) * (ids > 0).unsqueeze(3)

    def learnt(device):
        table = copy.deepcopy(start).to(device)
        table.reads = [] if by_rows else None
        rows, whole = RowOptimiser(table, None, 0.01, 0), torch.optim.SGD([table.table], 0.01)
        with repeatable(0, 1, torch.device(device)):
            for step in range(3):
                (table.lookup(ids[step].to(device)) * slopes[step].to(device)).sum().backward()
                rows.step(*rows.gradient(), step + 1, 1) if by_rows else whole.step()
                whole.zero_grad()
        return table.table.detach().cpu()

    on_gpu = learnt("cuda")
    torch.testing.assert_close(on_gpu, learnt("cpu"), atol=1e-4, rtol=1e-4)
    assert torch.equal(on_gpu, learnt("cuda"))
    assert torch.equal(on_gpu[0], start.table[0])
    assert not torch.equal(on_gpu[1], start.table[1])


def test_training_takes_the_gpu_unasked_and_learns_as_on_the_cpu(small_log, tmp_path):
    def auc(folder, **options):
        options = ctr_infer.TrainingOptions(epochs=4, **options)
        data = ctr_infer.DataOptions(data=small_log, max_history=20)
        return ctr_infer.train("dien", folder, data, options=options).metrics["valid"]["auc"]

    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        before = torch.cuda.memory_stats().get("allocation.all.allocated", 0)
        on_gpu = auc(tmp_path / "gpu")
    assert torch.cuda.memory_stats()["allocation.all.allocated"] > before + 100
    assert "ctr_infer::recurrence_backward" in {event.name for event in profile.events()}
    assert on_gpu == pytest.approx(auc(tmp_path / "cpu", device="cpu"), abs=0.05)
