from datetime import UTC, datetime

import torch

from ctr_infer.layers.embedding import (
    CategoryEmbedding,
    ListEmbedding,
    NumberEmbedding,
    TimeEmbedding,
)
from ctr_infer.schema import NO_TIME, UNKNOWN, Column, Kind, Role


def column(kind, **learnt):
    return Column("x", Role.ITEM, kind, **learnt)


def test_an_index_outside_the_table_is_unknown():
    embed = CategoryEmbedding(column(Kind.CATEGORY, size=5), 3)
    assert torch.equal(embed(torch.tensor([-1, 5, 2**40, 4])), embed.table[[UNKNOWN] * 3 + [4]])


def test_a_list_is_the_mean_of_its_members():
    embed = ListEmbedding(column(Kind.LIST, size=5), 3)
    expected = torch.stack([(embed.table[2] + embed.table[4]) / 2, torch.zeros(3)])
    torch.testing.assert_close(embed(torch.tensor([[2, 4, 0], [0, 0, 0]])), expected)


def test_a_missing_number_is_neither_zero_nor_typical_and_a_huge_one_stays_finite():
    embed = NumberEmbedding(column(Kind.NUMBER, center=10, scale=1e-3), 3)
    missing, zero, typical, huge = embed(torch.tensor([torch.nan, 0, 10, 3e38]))
    assert torch.equal(missing, embed.missing[0])
    assert not torch.allclose(missing, zero)
    assert not torch.allclose(missing, typical)
    assert huge.isfinite().all()


def test_a_time_is_its_hour_and_weekday():
    embed = TimeEmbedding(column(Kind.TIME), 3)
    for moment in (
        datetime(2024, 2, 29, 23, 59, 59, tzinfo=UTC),
        datetime(1969, 7, 20, 20, 17, tzinfo=UTC),
    ):
        days_since_thursday = (moment.weekday() - 3) % 7
        expected = embed.hours[moment.hour] + embed.days[days_since_thursday]
        assert torch.equal(embed(torch.tensor([int(moment.timestamp())]))[0], expected)
    assert not embed(torch.tensor([NO_TIME])).any()
