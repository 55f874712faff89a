"""What a kind of column makes of a value that its training files leave open."""

import numpy as np
import onnx_ir as ir
import onnxruntime
import pytest

from ctr_infer.columns import Vocabulary, codec_of
from ctr_infer.columns.number import only_look_like_numbers
from ctr_infer.columns.time import COMPACT_DATES, DAY_FIRST, MONTH_FIRST, SERIAL
from ctr_infer.encoding import Encoding
from ctr_infer.export.passes.raw_ids import RawNodes
from ctr_infer.schema import NO_TIME, Column, Kind, Layout, Role, Schema

JANUARY_31 = 1_706_659_200  # 2024


def codec(kind, **fields):
    return codec_of(Column("x", Role.CONTEXT, kind, **fields))


def test_what_training_did_not_settle_is_refused():
    with pytest.raises(ValueError, match="decimal mark or a thousands mark"):
        codec(Kind.NUMBER).encode(["1,382"])
    with pytest.raises(ValueError, match="whether the day comes first"):
        codec(Kind.TIME).encode(["01/02/2024"])
    assert codec(Kind.NUMBER).encode(["1.382", "1,5"]) == pytest.approx([1.382, 1.5])
    assert codec(Kind.TIME).encode(["31/01/2024", "1/31/2024"]).tolist() == [JANUARY_31] * 2


@pytest.mark.parametrize(("notation", "days"), [(DAY_FIRST, 1), (MONTH_FIRST, -29)])
def test_a_date_is_read_in_the_order_of_training(notation, days):
    assert codec(Kind.TIME, notation=notation).encode(["01/02/2024"]) == JANUARY_31 + 86400 * days


def test_a_marker_is_found_in_float32_too():
    assert np.isnan(codec(Kind.NUMBER, missing=("-9.9",)).encode(np.float32([-9.9]))).all()


def test_a_marker_leaves_an_items_number_to_the_catalogue():
    item = Column("item", Role.ITEM, Kind.CATEGORY, size=3)
    schema = Schema(
        Layout.EVENTS, (item, Column("x", Role.ITEM, Kind.NUMBER, missing=("-1",))), "item"
    )
    encoding = Encoding(schema, {"item": Vocabulary("a")}).with_items({"item": ["a"], "x": [5]})
    given = {"item": ["a"] * 4, "x": [None, "NA", -1, 2]}
    assert encoding.items(given, ["x"])["x"].tolist() == [5, 5, 5, 2]


@pytest.mark.parametrize(
    "cells",
    [["1.1", "1.25", "2.0"], ["1.10", "1.90"], ["1.10", "1.9", "1.05"], ["950", "300 250"]],
)
def test_amounts_are_not_taken_for_versions_or_sizes(cells):
    assert not only_look_like_numbers(cells)


@pytest.mark.parametrize("notation", [SERIAL, *COMPACT_DATES.values()])
def test_a_raw_graph_reads_the_dates_of_training_as_a_request_does(notation):
    time, rng = codec(Kind.TIME, notation=notation), np.random.default_rng(0)
    raw = ir.val("raw", ir.DataType.INT64, ["n"])
    graph = ir.Graph([raw], [], nodes=[], name="times", opset_imports={"": 20, "ai.onnx.ml": 2})
    graph.outputs.append(time.in_graph(RawNodes(graph, "raw"), raw))
    graph.outputs[0].dtype = ir.DataType.INT64
    session = onnxruntime.InferenceSession(
        ir.to_proto(ir.Model(graph, ir_version=10)).SerializeToString()
    )

    seconds = np.append(rng.integers(1_700_000_000, 2_100_000_000, 300), [NO_TIME, -5, 0])
    (given,) = time.to_raw(seconds, rng)
    expected = time.encode(time.from_raw(given).tolist())
    assert np.count_nonzero(given != expected) >= 190
    np.testing.assert_array_equal(session.run(None, {"raw": given})[0], expected)


@pytest.mark.parametrize(
    ("kind", "values"),
    [
        (Kind.CATEGORY, ["b", None]),
        (Kind.LIST, [["b", "a"], ["a"], None]),
        (Kind.WEIGHTED, [{"b": 2.5, "a": 3}, {"a": -1}, None]),
        (Kind.VECTOR, [[1.5, 2], None]),
        (Kind.NUMBER, [2.5, None]),
        (Kind.TIME, [JANUARY_31, None]),
    ],
)
def test_one_models_encoded_value_can_be_given_to_another(kind, values):
    """As a recommender gives its ranker the attributes of items that only the retriever has."""
    column = Column("x", Role.ITEM, kind, length=2)
    first, second = (codec_of(column, Vocabulary(ids)) for ids in ("ab", "cba"))
    decoded = list(map(first.decode, first.encode(values)))
    np.testing.assert_array_equal(second.encode(decoded), second.encode(values))
