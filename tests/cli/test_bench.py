import json

import numpy as np
import pytest

from ctr_infer import InputError
from ctr_infer.bench.latency import largest_difference
from ctr_infer.bench.timing import alternate


def test_json_reports_each_contender_and_ratios_of_their_medians(shell, bundle_of):
    line = f"ctr-bench {bundle_of('dien').folder} --candidates 20 --history 7 --workload single"
    outcome = shell(f"{line} --seconds 0.01 --json")
    custom, single = json.loads(outcome.out)["results"]
    assert (custom["candidates"], custom["history"], single["workload"]) == (20, 7, "single")
    times = {name: each["median_ms"] for name, each in custom["latency"].items()}
    assert list(times) == ["stock", "unfused", "fused", "ranker"]
    assert custom["speedup"]["stock"] == times["stock"] / times["fused"]
    assert custom["largest_difference"] < 1e-5


def test_the_table_has_a_row_for_each_workload(shell, bundle_of):
    outcome = shell(f"ctr-bench {bundle_of('dien').folder} --workload short,single --seconds 0.01")
    rows = [line.split()[:4] for line in outcome.out.splitlines()]
    assert ["short", "1", "256", "50"] in rows
    assert ["single", "1", "1", "100"] in rows


def test_a_retrieval_bundle_is_timed_as_a_graph_and_from_raw_ids(shell, bundle_of):
    line = f"ctr-bench {bundle_of('sdm').folder} --candidates 20 --history 7 --seconds 0.01"
    header, row = (each.split() for each in shell(line).out.splitlines()[2:4])
    assert (header[-2:], row[:4], len(row)) == (
        ["graph", "retriever"],
        ["custom", "1", "20", "7"],
        8,
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--workload wide", "no workload 'wide'"),
        ("--history 0", "1 or more"),
        ("--search 4", "fixed in training"),
        ("--candidates 99999999", "at most"),
    ],
)
def test_a_shape_that_cannot_be_timed_is_refused(shell, bundle_of, options, message):
    outcome = shell(f"ctr-bench {bundle_of('dien').folder} {options}")
    assert outcome.status == 1
    assert message in outcome.err


@pytest.mark.parametrize("wrong", [0.501, np.nan])
def test_a_contender_with_other_scores_is_not_timed(wrong):
    with pytest.raises(InputError, match="b and a disagree"):
        largest_difference({"a": lambda _: [0.5], "b": lambda _: [wrong]}, 1e-5)


def test_contenders_take_turns_and_never_see_one_request_twice_running():
    calls = []
    alternate(
        {name: lambda number, name=name: calls.append((name, number)) for name in "ab"}, 0.001
    )
    names, numbers = zip(*calls, strict=True)
    assert "".join(names).count("ab") >= 5
    assert len(set(numbers)) == len(numbers)
