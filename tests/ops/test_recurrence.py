import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from ctr_infer import _native
from ctr_infer.ops import reference_ops
from ctr_infer.ops.masking import masked_softmax, real_steps
from ctr_infer.ops.recurrence import FORMS, gate_count, recurrence, recurrence_reference

every_form = pytest.mark.parametrize(("cell", "attention"), FORMS)
both_backends = pytest.mark.parametrize("run", [recurrence, recurrence_reference])


def problem(cell, attention, users=3, candidates=2, steps=5, inputs=4, hidden=7, seed=0):
    """Arguments for `recurrence`, with lengths from below 0 to above T."""
    torch.manual_seed(seed)
    units = gate_count(cell) * hidden
    weights = [torch.randn(units, size) / math.sqrt(size) for size in (inputs, hidden)]
    attend = torch.randn(users, candidates, inputs if attention == "dot" else steps)
    lengths = torch.randint(-1, steps + 2, (users,))
    lengths[:1] = steps
    return {
        "sequence": torch.randn(users, steps, inputs),
        "lengths": lengths,
        "attend": None if attention == "none" else attend,
        "weights": [*weights, *torch.randn(2, units)],
        "cell": cell,
        "attention": attention,
    }


def with_gradients(run, arguments, dtype=torch.float32):
    def leaf(tensor):
        return None if tensor is None else tensor.detach().to(dtype).requires_grad_()

    tensors = {name: leaf(arguments[name]) for name in ("sequence", "attend")}
    weights = [leaf(each) for each in arguments["weights"]]
    output = run(**{**arguments, **tensors, "weights": weights})
    leaves = [each for each in (*tensors.values(), *weights) if each is not None]
    weighting = torch.arange(output.numel()).sin().view_as(output).to(dtype)
    total = (output * weighting).sum() + 0 * weights[0].sum()
    return [output, *torch.autograd.grad(total, leaves, materialize_grads=True)]


def test_the_kernel_is_what_runs_unless_the_reference_is_asked_for():
    def operators():
        with torch.profiler.profile() as profile:
            recurrence(**problem("augru", "dot"))
        return {event.name for event in profile.events()}

    assert "ctr_infer::recurrence" in operators()
    with reference_ops():
        assert "ctr_infer::recurrence" not in operators()


@every_form
@given(
    users=st.integers(0, 14),
    candidates=st.sampled_from([0, 1, 2, 15, 16, 17, 33]),
    steps=st.integers(0, 9),
    inputs=st.integers(1, 40),
    hidden=st.sampled_from([1, 7, 16, 36, 108, 130]),
    seed=st.integers(0, 99),
)
def test_output_and_gradients_agree_with_float64(cell, attention, **sizes):
    arguments = problem(cell, attention, **sizes)
    exact = with_gradients(recurrence_reference, arguments, torch.float64)
    for actual, expected in zip(with_gradients(recurrence, arguments), exact, strict=True):
        scale = max(1, expected.abs().max().item()) if expected.numel() else 1
        torch.testing.assert_close(actual.double(), expected, rtol=0, atol=1e-5 * scale)


@every_form
@pytest.mark.parametrize("instruction_set", _native.instruction_sets())
def test_every_instruction_set_agrees_on_a_long_request(cell, attention, instruction_set):
    arguments = problem(cell, attention, users=1, candidates=257, steps=100, hidden=36)
    arrays = {k: v.numpy() if torch.is_tensor(v) else v for k, v in arguments.items()}
    arrays["weights"] = [each.numpy() for each in arguments["weights"]]
    expected = recurrence_reference(**arguments)
    for precision, tolerance in ("fp32", 5e-6), ("int16", 1e-3):
        actual = _native.recurrence(**arrays, precision=precision, instruction_set=instruction_set)
        np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance)


@every_form
def test_the_operator_passes_opcheck(cell, attention):
    arguments = problem(cell, attention)
    recurrence(**arguments)  # loads the kernels
    for tensor in arguments["sequence"], arguments["attend"], *arguments["weights"][:2]:
        if tensor is not None:
            tensor.requires_grad_()
    results = torch.library.opcheck(torch.ops.ctr_infer.recurrence, tuple(arguments.values()))
    assert set(results.values()) == {"SUCCESS"}


@both_backends
def test_gru_is_torchs_gru(run):
    arguments = problem("gru", "none", users=6, steps=20)
    theirs = torch.nn.GRU(4, 7, batch_first=True)
    states = run(**arguments | {"weights": list(theirs.parameters())})
    real = real_steps(arguments["lengths"], 20).unsqueeze(2)
    torch.testing.assert_close(states, theirs(arguments["sequence"])[0] * real)


def test_attention_is_a_softmax_over_real_steps():
    scores = torch.tensor([[0, math.log(3), 99]])
    weights = masked_softmax(scores, real_steps(torch.tensor([2]), 3))
    torch.testing.assert_close(weights, torch.tensor([[0.25, 0.75, 0]]))


@both_backends
def test_states_0_and_ln_3_get_attention_of_a_quarter_and_three_quarters(run):
    # AGRU's proposal is tanh(s): 0, then 0.8. So the final state is 0.8 times the second weight.
    weights = [torch.tensor([[0.0], [1.0]]), torch.zeros(2, 1), torch.zeros(2), torch.zeros(2)]
    states = torch.tensor([[[0], [math.log(3)]]])
    final = run(states, torch.tensor([2]), torch.ones(1, 1, 1), weights, "agru", "dot")
    assert final.item() == pytest.approx(0.75 * 0.8)


@both_backends
@pytest.mark.parametrize(("cell", "expected"), [("augru", 0.2311), ("augru-authors", 0.7616)])
def test_the_reset_gate_is_where_each_cell_puts_it(run, cell, expected):
    weights = [torch.zeros(3, 1), torch.zeros(3, 1), torch.zeros(3), torch.tensor([0.0, 0, 1])]
    one = torch.ones(1, 1, 1)
    assert run(one, torch.tensor([1]), one, weights, cell, "dot").item() == pytest.approx(
        expected, abs=1e-4
    )


@both_backends
def test_augru_holds_still_at_attention_0_and_is_a_gru_at_1(run):
    arguments = problem("augru", "scores", users=1, candidates=1)
    arguments["attend"] = torch.tensor([[[-1e4, -1e4, 0, -1e4, -1e4]]])
    gru = torch.nn.GRUCell(4, 7)
    for theirs, ours in zip(gru.parameters(), arguments["weights"], strict=True):
        theirs.data = ours.clone()
        theirs.data[7:14] *= -1  # torch's update gate is the share that is kept
    torch.testing.assert_close(run(**arguments)[0], gru(arguments["sequence"][:, 2]))


@every_form
@both_backends
def test_nan_in_extra_padding_changes_no_output_and_no_gradient(run, cell, attention):
    arguments = problem(cell, attention)
    arguments["lengths"] = torch.tensor([5, 2, 0])
    padding = ~real_steps(arguments["lengths"], 8)
    padded = dict(arguments)
    padded["sequence"] = torch.nn.functional.pad(arguments["sequence"], (0, 0, 0, 3))
    padded["sequence"][padding] = torch.nan
    if attention == "scores":
        scores = torch.nn.functional.pad(arguments["attend"], (0, 3))
        padded["attend"] = scores.masked_fill(padding.unsqueeze(1), torch.nan)

    def trimmed(**given):
        return run(**given)[:, : 5 if attention == "none" else None]

    for actual, expected in zip(
        with_gradients(trimmed, padded), with_gradients(run, arguments), strict=True
    ):
        kept = tuple(map(slice, expected.shape))
        torch.testing.assert_close(actual[kept], expected)
        assert actual.count_nonzero() == actual[kept].count_nonzero()


def test_tensors_need_not_be_contiguous():
    arguments = problem("augru", "dot")
    strided = arguments | {
        "sequence": arguments["sequence"].mT.contiguous().mT,
        "lengths": arguments["lengths"].repeat_interleave(2)[::2],
        "attend": arguments["attend"].mT.contiguous().mT,
        "weights": [torch.stack([each, each], -1)[..., 0] for each in arguments["weights"]],
    }
    for actual, expected in zip(
        with_gradients(recurrence, strided), with_gradients(recurrence, arguments), strict=True
    ):
        assert torch.equal(actual, expected)


def test_weights_changed_in_place_are_seen():
    arguments = problem("augru", "dot")
    before = recurrence(**arguments)
    arguments["weights"][1].mul_(2)
    after = recurrence(**arguments)
    torch.testing.assert_close(after, recurrence_reference(**arguments))
    assert not torch.allclose(before, after)


def test_two_threads_give_one_threads_results():
    arguments, threads, results = problem("augru", "dot", users=40), torch.get_num_threads(), []
    try:
        for count in 1, 2, 2:
            torch.set_num_threads(count)
            results.append(with_gradients(recurrence, arguments))
    finally:
        torch.set_num_threads(threads)
    torch.testing.assert_close(results[0], results[1])
    torch.testing.assert_close(results[1], results[2], rtol=0, atol=0)


def test_autocast_leaves_the_recurrence_in_float32():
    arguments = problem("augru", "dot")
    arguments["attend"] = arguments["attend"].bfloat16()
    with torch.autocast("cpu"):
        actual = recurrence(**arguments)
    torch.testing.assert_close(
        actual, recurrence_reference(**arguments | {"attend": arguments["attend"].float()})
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            {"sequence": torch.zeros(3, 5, 9)},
            r"sequence must have shape \[\*, \*, 4\], not \[3, 5, 9\]",
        ),
        ({"sequence": torch.zeros(3, 5, 4).double()}, "float32"),
        ({"lengths": torch.zeros(2, dtype=torch.int64)}, r"lengths must have shape \[3\]"),
        ({"lengths": torch.zeros(3, dtype=torch.int32)}, "int64"),
        ({"attend": torch.zeros(3, 4)}, "queries must have shape"),
        ({"attend": None}, "queries must have shape"),
        ({"attention": "scores"}, r"scores must have shape \[3, \*, 5\]"),
        ({"cell": "agru"}, r"recurrent_weight must have shape \[14, 7\]"),
        ({"cell": "lstm"}, "there is no cell 'lstm'"),
    ],
)
def test_a_wrong_argument_is_named(change, message):
    with pytest.raises((RuntimeError, ValueError), match=message):
        recurrence(**problem("augru", "dot") | change)
