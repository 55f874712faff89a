"""Each feature-interaction layer against a loop over its formula, one row at a time."""

from itertools import combinations, product

import numpy as np
import pytest
import torch
from scipy.stats import percentileofscore

from ctr_infer.layers.batch import Batch
from ctr_infer.layers.fields import Fields
from ctr_infer.layers.inputs.groups import join
from ctr_infer.layers.inputs.numbers import NumberFeatures
from ctr_infer.layers.interaction.bi_interaction import (
    FieldWiseBiInteraction,
    bi_interaction,
    pairwise_sum,
)
from ctr_infer.layers.interaction.cin import CIN
from ctr_infer.layers.interaction.convolution import (
    FeatureGeneration,
    FlexiblePooledConvolutions,
    k_max_pool,
)
from ctr_infer.layers.interaction.cross_network import MatrixCross, VectorCross
from ctr_infer.layers.interaction.field_attention import (
    AttentionPooling,
    SelfAttention,
    SqueezeExcitation,
)
from ctr_infer.layers.interaction.hashed_crosses import CrossedFeatures
from ctr_infer.layers.interaction.pairs import (
    BilinearProducts,
    ElementProducts,
    InnerProducts,
    KernelProducts,
    OperationProducts,
)
from ctr_infer.layers.mlp import Head
from ctr_infer.schema import Column, Kind, Layout, Role, Schema

U, N, F, D = 2, 3, 7, 4
MEMBERS = [range(2), range(2, 3), range(3, 7)]  # the user's, the request's, the candidate's
WIDTHS = [len(each) * D for each in MEMBERS]
PAIRS = list(combinations(range(F), 2))


@pytest.fixture(autouse=True)
def _seeded_and_without_gradients():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def randomised(layer):
    for parameter in layer.parameters():
        parameter.normal_(0, 0.5)
    return layer.double().eval()


def check(layer, formula, *, grouped=False, width=D):
    """`formula` takes one row's fields as `[F, D]`."""
    user, context, own = (
        torch.randn(U, n, len(each), width).double()
        for n, each in zip((1, 1, N), MEMBERS, strict=True)
    )
    result = layer([user, context, own] if grouped else join([user, context, own]))
    for u, n in product(range(U), range(N)):
        expected = formula(torch.cat([user[u, 0], context[u, 0], own[u, n]]))
        expected = torch.stack(expected) if isinstance(expected, list) else expected
        torch.testing.assert_close(result[u, n], expected)


def test_factorisation_terms():
    check(bi_interaction, lambda e: sum(e[i] * e[j] for i, j in PAIRS), grouped=True)
    check(pairwise_sum, lambda e: sum(e[i] @ e[j] for i, j in PAIRS), grouped=True)


def test_field_wise_bi_interaction():
    layer = randomised(FieldWiseBiInteraction(3, dice_factor=0.5))
    kinds = [(0, 0), (1, 1), (2, 2), (0, 1), (0, 2), (1, 2)]
    r, group = dict(zip(kinds, layer.weight, strict=True)), [0, 0, 1, 2, 2, 2, 2]
    check(layer, lambda e: sum(r[group[i], group[j]] * e[i] * e[j] for i, j in PAIRS), grouped=True)


def test_dice_factor_drops_single_factors_and_keeps_the_mean():
    pooled = FieldWiseBiInteraction(1, dice_factor=0.25)([torch.ones(1, 2000, 2, D)])
    assert (pooled == 0).float().mean() == pytest.approx(0.25, abs=0.02)
    assert (pooled == 0).all(2).float().mean() < 0.02
    assert pooled.mean() == pytest.approx(1, abs=0.03)


def test_the_mlp_is_dense_layers_on_all_fields():
    mlp = randomised(Head(WIDTHS, [6, 5, 1], dropout=0.5, bias=False))
    w1, b1, w2, b2, w3 = mlp.parameters()
    check(mlp, lambda e: w3[0] @ (w2 @ (w1 @ e.flatten() + b1).relu() + b2).relu(), grouped=True)


def test_products_of_pairs():
    check(InnerProducts(F), lambda e: [e[i] @ e[j] for i, j in PAIRS])
    check(ElementProducts(F), lambda e: [e[i] * e[j] for i, j in PAIRS])
    kernel = randomised(KernelProducts(F, D))
    w = dict(zip(PAIRS, kernel.weight, strict=True))
    check(kernel, lambda e: [(torch.outer(e[i], e[j]) * w[i, j]).sum() for i, j in PAIRS])


@pytest.mark.parametrize("sharing", ["all", "field", "pair"])
def test_bilinear_products(sharing):
    layer = randomised(BilinearProducts(F, D, sharing))

    def w(i, j):
        return layer.weight[{"all": 0, "field": i, "pair": PAIRS.index((i, j))}[sharing]]

    check(layer, lambda e: [e[i] @ w(i, j) * e[j] for i, j in PAIRS])


def test_each_operation_has_its_own_embedding():
    layer = OperationProducts(F)

    def of(e, field, operation):
        return e[field, operation * D : (operation + 1) * D]

    check(lambda x: layer(x)[0], lambda e: [of(e, i, i) for i in range(F)], width=F * D)
    check(
        lambda x: layer(x)[1], lambda e: [of(e, i, j) @ of(e, j, i) for i, j in PAIRS], width=F * D
    )


def test_attention_pooling():
    layer = randomised(AttentionPooling(D, 5))
    w, b, h = layer.parameters()

    def formula(e):
        weights = [(h[0] @ (w @ each + b).relu()).exp() for each in e]
        return sum(a * each for a, each in zip(weights, e, strict=True)) / sum(weights)

    check(layer, formula)


def test_self_attention():
    layer = randomised(SelfAttention(D, 6, heads=2))
    query, key, value, residual = layer.parameters()

    def attended(e, m, head):
        weights = [((query[head] @ e[m]) @ (key[head] @ each)).exp() for each in e]
        return sum(weights[k] * (value[head] @ e[k]) for k in range(F)) / sum(weights)

    def field(e, m):
        heads = [attended(e, m, head) for head in (slice(0, 3), slice(3, 6))]
        return (torch.cat(heads) + residual @ e[m]).relu()

    check(layer, lambda e: [field(e, m) for m in range(F)])


def test_squeeze_and_excitation():
    layer = randomised(SqueezeExcitation(F, 2))
    w1, w2 = layer.parameters()
    check(layer, lambda e: [(w2[i] @ (w1 @ e.mean(1)).relu()).relu() * e[i] for i in range(F)])


@pytest.mark.parametrize("layers", [1, 3])
def test_cross_layers(layers):
    vector, matrix = (randomised(cross(WIDTHS, layers)) for cross in (VectorCross, MatrixCross))

    def by_vectors(e):
        x = x_0 = e.flatten()
        for w, b in zip(vector.project.weight[:-1], vector.bias, strict=True):
            x = torch.outer(x_0, x) @ w + b + x
        return vector.project.weight[-1] @ x

    def by_matrices(e):
        x = x_0 = e.flatten()
        for layer in [matrix.first, *matrix.rest]:
            x = x_0 * (layer.weight @ x + layer.bias) + x
        return matrix.out.weight[0] @ x

    check(vector, by_vectors, grouped=True)
    check(matrix, by_matrices, grouped=True)


@pytest.mark.parametrize("sizes", [[3], [3, 5, 2]])
def test_compressed_interactions(sizes):
    layer = randomised(CIN(F, sizes))

    def formula(e):
        maps, pooled = e, []
        for weight in layer.weights:
            terms = list(product(range(len(maps)), range(F)))
            maps = [sum(w[i, j] * maps[i] * e[j] for i, j in terms) for w in weight]
            pooled += [each.sum() for each in maps]
        return pooled

    check(layer, formula, grouped=True)
    check(lambda x: layer([x]), formula)


def test_k_max_pooling_keeps_order_and_does_not_jump_at_a_tie():
    assert k_max_pool(torch.tensor([3.0, 1, 9, -2, 5]), 3).tolist() == [3, 9, 5]
    left, right = (k_max_pool(torch.tensor([1 + step, 9, 1, 0]), 2) for step in (1e-7, -1e-7))
    torch.testing.assert_close(left, right, rtol=0, atol=1e-2)


def test_convolutions_with_flexible_pooling(monkeypatch):
    monkeypatch.setattr("ctr_infer.layers.interaction.convolution.TIE", 1e-12)
    layer = randomised(FlexiblePooledConvolutions(F, D, [2, 3, 2], kernel=3))
    keep = [6, 3, 3]  # (1 - (1/3)^2) 7, then (1 - 2/3) 7 but no fewer than the last layer's 3

    def convolved(rows, w, b):
        places = list(product(range(len(rows)), range(3), range(len(rows[0]))))
        return [
            b + sum(w[c, t] * rows[c][i] for c, t, i in places if i == j + t - 2)
            for j in range(len(rows[0]) + 2)
        ]

    def one_dimension(values, d):
        rows = [values]
        for conv, k in zip(layer.layers, keep, strict=True):
            own = zip(conv.weight.chunk(D)[d], conv.bias.chunk(D)[d], strict=True)
            rows = [convolved(rows, w, b) for w, b in own]
            rows = [[v.tanh() for v in row if v >= sorted(row)[-k]] for row in rows]
        return [value for row in rows for value in row]

    check(layer, lambda e: [value for d in range(D) for value in one_dimension(e[:, d], d)])


def test_feature_generation():
    layer = randomised(FeatureGeneration(F, D, [2, 3], new_maps=2, kernel=3))

    def convolved(maps, w, b):
        places = list(product(range(len(maps)), range(3), range(len(maps[0]))))
        return [
            (b + sum(w[c, t, 0] * maps[c][i] for c, t, i in places if i == j + t - 1)).tanh()
            for j in range(len(maps[0]))
        ]

    def formula(e):
        maps, new = [e], []
        for conv, dense in zip(layer.convolutions, layer.recombinations, strict=True):
            maps = [convolved(maps, w, b) for w, b in zip(conv.weight, conv.bias, strict=True)]
            maps = [[torch.stack(m[j : j + 2]).amax(0) for j in range(0, len(m), 2)] for m in maps]
            flat = torch.cat([each for m in maps for each in m])
            new += (dense.weight @ flat + dense.bias).tanh().split(D)
        return new

    check(layer, formula)


def test_each_combination_of_a_cross_has_a_weight_of_its_own():
    a, b, c = (Column(name, Role.CANDIDATE, Kind.CATEGORY, 5) for name in "abc")
    values = torch.tensor(list(product(range(1, 5), repeat=3)))
    batch = Batch.from_inputs({f"candidate.{n}": values[None, :, i] for i, n in enumerate("abc")})
    pair = randomised(CrossedFeatures([(a, b)], 100_003))(batch).view(16, 4)
    assert (pair == pair[:, :1]).all()
    assert len(pair.unique()) == 16
    assert len(randomised(CrossedFeatures([(a, b), (a, b, c)], 100_003))(batch).unique()) == 64


def test_a_number_becomes_its_training_quantile():
    rng = np.random.default_rng(0)
    training = np.where(rng.random(10_000) < 0.25, 0, rng.exponential(30, 10_000))
    edges = tuple(np.quantile(training, np.linspace(0, 1, 17)))
    column = Column("x", Role.CANDIDATE, Kind.NUMBER, center=10, scale=2, quantiles=edges)
    values = [-5, 0, 7.5, 30, 70, 1e38]
    numbers = torch.tensor([*values, np.nan]).view(1, -1, 1)
    layer = NumberFeatures([column], "quantile")
    features = layer(numbers)[0, :, 0].double()
    assert features[:, 3].tolist() == [0] * len(values) + [1]
    assert not features[-1, :3].any()
    powers = features[:-1, :3] @ layer.whitening.double().inverse() + layer.means
    for value, (x, root, square) in zip(values, powers.tolist(), strict=True):
        assert x == pytest.approx(percentileofscore(training, value, "mean") / 100, abs=0.04)
        assert (root**2, square) == pytest.approx((x, x**2), abs=1e-5)
    assert NumberFeatures([column], "log")(numbers)[0, 3, 0, 0] == pytest.approx(np.log(11))
    bins = NumberFeatures([column], "bins")(numbers)[0, 3, 0, :-1]
    assert (bins == bins.max()).sum() == sum(edge <= 30 for edge in edges[1:])


def test_a_magnitude_is_straight_in_proportions_and_always_finite():
    edges = tuple(np.geomspace(10, 1000, 17))
    columns = [
        Column(name, Role.CANDIDATE, Kind.NUMBER, quantiles=quantiles)
        for name, quantiles in (("spread", edges), ("zeros", (0,) * 17), ("same", (7,) * 17))
    ]
    numbers = torch.tensor([100, 1000, 10_000, 0, -3e38]).view(1, -1, 1).expand(1, -1, 3)
    features = NumberFeatures(columns, "magnitude")(numbers)[0, :, :, 0]
    low, middle, high = features[:3, 0].tolist()
    assert high - middle == pytest.approx(middle - low, rel=0.01)
    assert abs(low) < 0.05
    assert features.isfinite().all()


def test_a_history_is_the_mean_of_its_items_vectors():
    schema = Schema(Layout.EVENTS, (Column("item", Role.ITEM, Kind.CATEGORY, 9),), "item")
    fields = Fields(schema.inputs(), D, "log")
    (table,) = fields.parameters()
    inputs = {"history.item": [[3, 5, 8]], "history_length": [2], "candidate.item": [[5, 9, -1]]}
    history, candidates = fields(Batch.from_inputs(inputs))
    torch.testing.assert_close(history[0, 0, 0], (table[3] + table[5]) / 2)
    torch.testing.assert_close(candidates[0, :, 0], table[[5, 1, 1]])
