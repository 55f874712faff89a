"""The torch operators on a GPU, against the reference in double precision on the CPU."""

import math
from typing import get_args

import numpy as np
import pytest
import torch
from gpu_marks import needs_gpu
from torch.utils._pytree import tree_map_only
from variety import VARIANTS, make

from ctr_infer.layers.batch import Batch
from ctr_infer.ops.attention_mlp import attention_mlp, attention_mlp_reference
from ctr_infer.ops.masking import real_steps
from ctr_infer.ops.recurrence import Cell, gate_count, recurrence, recurrence_reference
from ctr_infer.ops.search import CELLS, search_reference, searched_recurrence
from ctr_infer.runtime.random_inputs import random_inputs

pytestmark = needs_gpu

GPU = "cuda"
FORMS = [("gru", "none")] + [(c, a) for c in get_args(Cell)[1:] for a in ("dot", "scores")]
every_form = pytest.mark.parametrize(("cell", "attention"), FORMS)
# Users, candidates, steps, inputs, hidden: every kind of block, and each axis empty.
SIZES = [
    (3, 1, 5, 3, 1),
    (2, 15, 4, 9, 7),
    (2, 16, 100, 36, 36),
    (5, 2, 19, 41, 64),
    (1, 17, 21, 20, 108),
    (2, 3, 9, 5, 128),
    (1, 33, 3, 5, 130),
    (1, 257, 3, 4, 7),
    (3, 175, 30, 9, 36),  # these four have rows enough for tensor cores
    (515, 1, 7, 5, 36),
    (515, 1, 7, 5, 41),
    (1, 520, 4, 3, 72),
    (0, 2, 3, 4, 5),
    (2, 0, 3, 4, 5),
    (2, 3, 0, 4, 5),
]


def histories(users, steps, inputs):
    """Lengths run from below 0 to above T, and padding holds NaN."""
    torch.manual_seed(0)
    lengths = torch.randint(-1, steps + 1, (users,))
    lengths[:1] = steps + 2
    real = real_steps(lengths, steps).unsqueeze(2)
    return torch.randn(users, steps, inputs).where(real, torch.nan), lengths


def problem(cell="augru", attention="dot", sizes=(3, 5, 20, 8, 36)):
    users, candidates, steps, inputs, hidden = sizes
    sequence, lengths = histories(users, steps, inputs)
    units = gate_count(cell) * hidden
    weights = [torch.randn(units, size) / math.sqrt(size) for size in (inputs, hidden)]
    weights += [torch.randn(units), torch.randn(units)]
    attend = torch.randn(users, candidates, inputs if attention == "dot" else steps) / 2
    return [sequence, lengths, None if attention == "none" else attend, weights, cell, attention]


def moved(arguments, device=GPU, dtype=torch.float32):
    def move(tensor):
        return tensor.detach().to(device, dtype if tensor.is_floating_point() else None)

    return tree_map_only(torch.Tensor, move, arguments)


def with_gradients(run, arguments):
    sequence, _, attend, weights, *_ = arguments
    leaves = [each.requires_grad_() for each in (sequence, attend, *weights) if each is not None]
    output = run(*arguments)
    weighting = torch.arange(output.numel(), device=output.device).view_as(output) % 7 - 3
    total = (output * weighting).sum() + 0 * weights[0].sum()
    return [output.detach(), *torch.autograd.grad(total, leaves, materialize_grads=True)]


def assert_agrees(results, arguments, reference=recurrence_reference):
    exact = with_gradients(reference, moved(arguments, "cpu", torch.float64))
    for actual, expected in zip(results, exact, strict=True):
        assert actual.shape == expected.shape
        assert (actual.cpu() - expected).norm() <= 2e-5 * (1 + expected.norm())
    torch.testing.assert_close(results[0].cpu().double(), exact[0], atol=1e-5, rtol=0)


def test_the_kernel_is_what_runs():
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        with_gradients(recurrence, moved(problem()))
        with_gradients(searched_recurrence, moved([*problem(), 3]))
    names = {event.name for event in profile.events()}
    assert {
        f"ctr_infer::{x}{y}" for x in ("recurrence", "search") for y in ("", "_backward")
    } <= names


@every_form
@pytest.mark.parametrize("sizes", SIZES, ids=str)
def test_states_and_gradients_agree(cell, attention, sizes):
    arguments = problem(cell, attention, sizes)
    assert_agrees(with_gradients(recurrence, moved(arguments)), arguments)


@pytest.mark.parametrize(("cell", "attention"), list(zip(CELLS, ["dot", "scores"], strict=True)))
@pytest.mark.parametrize("search", [2, 16])
@pytest.mark.parametrize("sizes", SIZES, ids=str)
def test_searched_states_and_gradients_agree(cell, attention, search, sizes):
    arguments = [*problem(cell, attention, sizes), search]
    results = with_gradients(searched_recurrence, moved(arguments))
    assert_agrees(results, arguments, search_reference)


@pytest.mark.parametrize("candidates", [2, 600])
def test_rounding_does_not_build_up_over_a_long_history(candidates):
    arguments = problem("aigru", "dot", (1, candidates, 1000, 36, 36))
    expected = recurrence_reference(*moved(arguments, GPU, torch.float64))
    torch.testing.assert_close(recurrence(*moved(arguments)).double(), expected, atol=1e-5, rtol=0)


@pytest.mark.parametrize("form", ["sigmoid", "prelu"])
@pytest.mark.parametrize("sizes", SIZES, ids=str)
def test_mlp_scores_agree(form, sizes):
    users, candidates, steps, inputs, width = sizes
    keys, lengths = histories(users, steps, inputs)
    rest = [(11, width), (11,), (11,)] if form == "sigmoid" else [(width,), (width,)]
    shapes = [(width, 3 * inputs), (width,), *rest]
    weights = [torch.randn(shape) / math.sqrt(shape[-1]) for shape in shapes]
    arguments = [keys, lengths, torch.randn(users, candidates, inputs), weights, form]
    expected = attention_mlp_reference(*moved(arguments, "cpu", torch.float64))
    actual = attention_mlp(*moved(arguments)).cpu().double()
    torch.testing.assert_close(actual, expected, atol=1e-5, rtol=1e-5)


def test_a_training_batch_gives_the_same_bits_every_time():
    arguments = problem(sizes=(1200, 2, 30, 36, 36))
    first, *others = (with_gradients(recurrence, moved(arguments)) for _ in range(5))
    assert_agrees(first, arguments)
    assert all(all(map(torch.equal, first, other)) for other in others)


def test_views_may_have_any_strides_and_offset():
    def shifted(tensor):
        return torch.cat([tensor.new_zeros(1), tensor.flatten()])[1:].view_as(tensor)

    def strided(tensor):
        return torch.stack([tensor, tensor], -1)[..., 0]

    for view in shifted, strided:
        views = tree_map_only(torch.Tensor, view, moved(problem()))
        assert_agrees(with_gradients(recurrence, views), problem())


def test_autocast_runs_the_kernel_in_float32():
    arguments = moved(problem())
    arguments[0] = arguments[0].bfloat16()
    with torch.autocast(GPU, torch.bfloat16):
        output, d_sequence, *_ = with_gradients(recurrence, arguments)
    assert d_sequence.dtype == torch.bfloat16
    assert torch.equal(output, recurrence(*moved(arguments)))


def test_the_operator_passes_opcheck():
    arguments = moved(problem())
    arguments[0] = arguments[0].nan_to_num().requires_grad_()
    results = torch.library.opcheck(torch.ops.ctr_infer.recurrence.default, tuple(arguments))
    assert set(results.values()) == {"SUCCESS"}


@pytest.mark.parametrize("left_behind", [0, 1, 2])
def test_a_tensor_on_another_device_is_an_error(left_behind):
    arguments = moved(problem())
    arguments[left_behind] = arguments[left_behind].cpu()
    with pytest.raises(RuntimeError, match="same device"):
        recurrence(*arguments)


def test_work_follows_the_current_stream_and_does_not_wait_for_it():
    arguments, stream = moved(problem()), torch.cuda.Stream()
    sequence = arguments[0].clone()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        with_gradients(recurrence, moved(arguments))  # loading a kernel may wait for the GPU
        arguments[0].zero_()
        torch.cuda.synchronize()
        torch.cuda._sleep(4_000_000_000)  # cycles; any other stream would read the zeros
        arguments[0].copy_(sequence)
        results = with_gradients(recurrence, moved(arguments))
        assert not stream.query()
    stream.synchronize()
    assert_agrees(results, problem())


@every_form
def test_a_captured_graph_replays_on_new_inputs(cell, attention):
    arguments, graph = moved(problem(cell, attention)), torch.cuda.CUDAGraph()
    with_gradients(recurrence, moved(arguments))
    with torch.cuda.graph(graph):
        results = with_gradients(recurrence, moved(arguments))
    arguments[0].nan_to_num_().neg_()
    arguments[1].fill_(7)
    graph.replay()
    assert_agrees(results, arguments)


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_work_goes_to_the_tensors_device_not_the_current_one():
    results = with_gradients(recurrence, moved(problem(), "cuda:1"))
    assert torch.cuda.current_device() == 0
    assert_agrees(results, problem())


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_whole_model_scores_as_on_the_cpu_and_learns_without_a_wait(variant):
    model = make(variant).eval()
    inputs = random_inputs(model.inputs, 9, 5, 20, np.random.default_rng(0), ragged=True)
    # Convolutions would otherwise round their factors to three digits.
    with torch.no_grad(), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        expected = model.score(Batch.from_inputs(inputs))
        actual = model.to(GPU).score(Batch.from_inputs(inputs, torch.device(GPU)))
    torch.testing.assert_close(actual.cpu(), expected, atol=1e-5, rtol=0)

    def step():
        batch = Batch.from_inputs(inputs, torch.device(GPU))

        def items(count):
            places = torch.arange(count, device=GPU) % 9
            return {name: each[places, 0] for name, each in batch.candidate.items()}

        logits, own = model.train().training_step(batch, items)
        sum(own.values(), logits.sum()).backward()

    step()  # loading a kernel may wait
    torch.cuda.set_sync_debug_mode("error")
    try:
        step()
    finally:
        torch.cuda.set_sync_debug_mode("default")
