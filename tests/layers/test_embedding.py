from datetime import UTC, datetime

import torch

from ctr_infer.layers.embedding import FieldEmbedding
from ctr_infer.schema import NO_TIME, UNKNOWN, Column, Kind, Role


def embedding(kind, **learnt):
    """Of two columns, so that the second, which is the one returned, has rows after the first's."""
    embed = FieldEmbedding([Column(name, Role.ITEM, kind, **learnt) for name in "xy"], 3)
    return lambda values: embed({"x": values, "y": values})[..., 3:], embed.kinds[kind]


def test_a_list_of_few_ids_trains_as_it_is_served():
    columns = [Column(x, Role.ITEM, Kind.LIST, size) for x, size in (("a", 5), ("b", 9))]
    layer, members = (
        FieldEmbedding(columns, 3),
        torch.tensor([[[2, 2, 4, 0], [0] * 4, [0, 8, -1, 1]]]),
    )
    results = []
    for is_training in True, False:
        fields = layer.train(is_training)({"a": members, "b": members})
        results.append([fields, *torch.autograd.grad(fields.sin().sum(), list(layer.parameters()))])
    torch.testing.assert_close(*results)


def test_an_index_outside_the_table_is_unknown():
    embed, layer = embedding(Kind.CATEGORY, size=5)
    expected = layer.table[5:][[UNKNOWN] * 3 + [4]]
    assert torch.equal(embed(torch.tensor([-1, 5, 2**40, 4])), expected)


def test_a_list_is_the_mean_of_its_members():
    embed, layer = embedding(Kind.LIST, size=5)
    expected = torch.stack([(layer.table[7] + layer.table[9]) / 2, torch.zeros(3)])
    torch.testing.assert_close(embed(torch.tensor([[2, 4, 0], [0, 0, 0]])), expected)


def test_a_missing_number_is_neither_zero_nor_typical_and_a_huge_one_stays_finite():
    embed, layer = embedding(Kind.NUMBER, center=10, scale=1e-3)
    missing, zero, typical, huge = embed(torch.tensor([torch.nan, 0, 10, 3e38]))
    assert torch.equal(missing, layer.table[1, -1])
    assert not torch.allclose(missing, zero)
    assert not torch.allclose(missing, typical)
    assert huge.isfinite().all()


def test_a_time_is_its_hour_and_weekday():
    embed, layer = embedding(Kind.TIME)
    for moment in (
        datetime(2024, 2, 29, 23, 59, 59, tzinfo=UTC),
        datetime(1969, 7, 20, 20, 17, tzinfo=UTC),
    ):
        days_since_thursday = (moment.weekday() - 3) % 7
        expected = layer.hours[24 + moment.hour] + layer.days[7 + days_since_thursday]
        assert torch.equal(embed(torch.tensor([int(moment.timestamp())]))[0], expected)
    assert not embed(torch.tensor([NO_TIME])).any()


def test_fields_keep_the_order_of_their_columns_whatever_their_kinds():
    kinds = {"a": Kind.NUMBER, "b": Kind.CATEGORY, "c": Kind.NUMBER, "d": Kind.CATEGORY}
    embed = FieldEmbedding([Column(name, Role.ITEM, kinds[name], 4) for name in kinds], 3)
    values = {n: torch.tensor([2.0 if kinds[n] == Kind.NUMBER else 2]) for n in kinds}
    for place, name in enumerate(kinds):
        moved = embed.fields(values | {name: values[name] + 1}) != embed.fields(values)
        assert moved[0].any(1).nonzero().ravel().tolist() == [place]
