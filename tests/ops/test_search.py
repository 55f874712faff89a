import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from ops.test_recurrence import problem, with_gradients

from ctr_infer import InputError
from ctr_infer.layers import InterestEvolution
from ctr_infer.ops.recurrence import recurrence
from ctr_infer.ops.search import OPERATORS, search_reference, searched_recurrence

every_form = pytest.mark.parametrize(("cell", "attention"), OPERATORS)
both_backends = pytest.mark.parametrize("run", [searched_recurrence, search_reference])


@every_form
@given(
    users=st.integers(0, 14),
    candidates=st.sampled_from([0, 1, 2, 17, 33]),
    steps=st.sampled_from([0, 1, 4, 5, 6, 40]),
    hidden=st.sampled_from([1, 7, 36]),
    search=st.sampled_from([5, 16]),
    seed=st.integers(0, 99),
)
def test_output_and_gradients_agree_with_float64(cell, attention, search, **sizes):
    arguments = problem(cell, attention, **sizes) | {"search": search}
    exact = with_gradients(search_reference, arguments, torch.float64)
    for actual, expected in zip(with_gradients(searched_recurrence, arguments), exact, strict=True):
        scale = max(1, expected.abs().max().item()) if expected.numel() else 1
        torch.testing.assert_close(actual.double(), expected, rtol=0, atol=1e-5 * scale)


@both_backends
def test_a_search_worked_out_by_hand(run):
    # With ages 4, 3, 2 and 1 these scores give p = .4, .1, .2 and .3, so w = .2, 0, 0 and .1.
    scores = torch.tensor([[[1.6, 0.3, 0.4, 0.3, math.nan]]]).log()
    proposals = torch.tensor([0.9, 0.1, 0.1, -0.6, math.nan])  # AGRU's is tanh(s)
    weights = [torch.tensor([[0.0], [1.0]]), torch.zeros(2, 1), torch.zeros(2), torch.zeros(2)]
    sequence, lengths = proposals.atanh().view(1, 5, 1), torch.tensor([4])
    first, last = 0.2 / 0.3001, 0.1 / 0.3001
    final = run(sequence, lengths, scores, weights, "agru", "scores", 2)
    assert final.item() == pytest.approx((1 - last) * first * 0.9 - last * 0.6, abs=1e-6)


@both_backends
def test_a_search_as_long_as_the_history_only_favours_new_steps(run):
    arguments = problem("augru", "scores", users=1)
    by_age = arguments["attend"] - torch.arange(5, 0, -1).log()
    expected = recurrence(**arguments | {"attend": by_age})
    torch.testing.assert_close(run(**arguments, search=5), expected, rtol=0, atol=2e-4)


@both_backends
def test_the_state_does_not_jump_where_two_steps_swap(run):
    arguments = problem("augru", "scores", users=1, candidates=2)
    shares = torch.tensor([[[8, 2.0001, 1, 2, 4], [8, 1.9999, 1, 2, 4]]])
    arguments["attend"] = (shares * torch.arange(5, 0, -1)).log()
    torch.testing.assert_close(*run(**arguments, search=3)[0], rtol=0, atol=1e-4)


@every_form
def test_the_operator_passes_opcheck(cell, attention):
    arguments = problem(cell, attention) | {"search": 3}
    searched_recurrence(**arguments)  # loads the kernels
    arguments["attend"].requires_grad_()
    results = torch.library.opcheck(torch.ops.ctr_infer.search, tuple(arguments.values()))
    assert set(results.values()) == {"SUCCESS"}


@pytest.mark.parametrize("cell", ["gru", "aigru", "augru-authors"])
def test_a_cell_that_moves_without_attention_cannot_search(cell):
    with pytest.raises(InputError, match="search needs the cell augru or agru"):
        InterestEvolution(4, 4, cell=cell, search=8)
