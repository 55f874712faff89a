import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from ctr_infer.layers.sequence.attention import ActivationUnit, MlpAttention
from ctr_infer.ops.attention_mlp import attention_mlp
from ctr_infer.ops.masking import real_steps


def by_the_formula(layer, keys, lengths, queries):
    """Builds the `[U, N, T, 4D]` tensor that the operator exists to avoid."""
    if isinstance(layer, MlpAttention):
        q, k = torch.broadcast_tensors(layer.project(queries).unsqueeze(2), keys.unsqueeze(1))
        hidden = layer.second(layer.first(torch.cat([q, k, q - k, q * k], 3)).sigmoid()).sigmoid()
    else:
        q, k = torch.broadcast_tensors(queries.unsqueeze(2), keys.unsqueeze(1))
        hidden = layer.first(torch.cat([q, k, q * k], 3))
        hidden = hidden.where(hidden > 0, hidden * layer.slope)
    return layer.output(hidden).squeeze(3) * real_steps(lengths, keys.shape[1]).unsqueeze(1)


@pytest.mark.parametrize(
    "make", [lambda width: MlpAttention(width, width), ActivationUnit], ids=["sigmoid", "prelu"]
)
@given(
    users=st.integers(0, 3),
    candidates=st.sampled_from([0, 1, 15, 17, 33, 70]),
    steps=st.sampled_from([0, 1, 5, 40, 70]),
    width=st.integers(1, 40),
)
def test_scores_and_gradients_agree_with_the_unsplit_float64_formula(
    make, users, candidates, steps, width
):
    torch.manual_seed(width)
    layer, lengths = make(width), torch.randint(-1, steps + 2, (users,))
    keys, queries = torch.randn(users, steps, width), torch.randn(users, candidates, width)
    with_nan = keys.where(real_steps(lengths, steps).unsqueeze(2), torch.nan)
    with torch.no_grad():
        fused = layer(with_nan, lengths, queries)

    def with_gradients(run, *data):
        data = [each.requires_grad_() for each in data]
        scores = run(data[0], lengths, data[1])
        return [
            scores,
            *torch.autograd.grad(
                scores.sum() / max(1, scores.numel()) ** 0.5, [*data, *layer.parameters()]
            ),
        ]

    learning = with_gradients(layer, with_nan, queries.clone())
    layer.double()
    exact = with_gradients(
        lambda *data: by_the_formula(layer, *data), keys.double(), queries.double()
    )
    torch.testing.assert_close(
        [fused, *learning], [exact[0], *exact], check_dtype=False, rtol=1e-5, atol=1e-5
    )


@pytest.mark.parametrize(
    ("form", "shapes"), [("prelu", [(6,), (6,), (6,)]), ("sigmoid", [(6,), (2, 6), (2,), (2,)])]
)
def test_the_operator_passes_opcheck_and_names_a_wrong_shape(form, shapes):
    weights = [torch.randn(shape) for shape in [(6, 12), *shapes]]
    keys, lengths, queries = torch.randn(2, 5, 4), torch.tensor([5, 1]), torch.randn(2, 3, 4)
    with pytest.raises((RuntimeError, ValueError), match="queries must have shape"):
        attention_mlp(keys, lengths, queries[:1], weights, form)
    results = torch.library.opcheck(
        torch.ops.ctr_infer.attention_mlp, (keys, lengths, queries, weights, form)
    )
    assert set(results.values()) == {"SUCCESS"}
