"""Dense layers and `ctr-bench` under the real CUDA provider, on the stand-in for its libraries."""

import json

import numpy as np
from operator_problem import Operator


def test_a_dense_layer_multiplies_with_the_providers_cublas_plainly_and_captured(
    on_stand_in, tmp_path
):
    """The stand-in refuses another cuBLAS's handle, TF32, and an activation on another stream.

    That launch does nothing there, which leaves the product.
    """
    operator = Operator("DenseRelu")
    requests = [operator.inputs(2, 3, 0) for _ in range(3)]
    stacked = {name: np.stack([each[name] for each in requests]) for name in requests[0]}
    (tmp_path / "dense.onnx").write_bytes(operator.model())
    np.savez(tmp_path / "requests.npz", **stacked)
    found = json.loads(on_stand_in("dense.py", tmp_path / "dense.onnx", tmp_path / "requests.npz"))
    for form in "plain", "captured":
        np.testing.assert_allclose(
            found[form], stacked["input"] @ operator.weights["W"].T, atol=1e-5
        )
    assert found["replays"] == len(requests)


SHAPE = ["--device", "cuda", "--candidates", "5", "--history", "4", "--seconds", "0.01"]


def test_the_benchmark_times_a_captured_request_beside_the_plain_one(on_stand_in, bundle_of):
    """Not of DIEN, whose standard operators need a GRU that the stand-in has not."""
    printed = on_stand_in("bench.py", bundle_of("din").folder, *SHAPE, "--json")
    (result,) = json.loads(printed)["results"]
    assert list(result["latency"]) == ["stock", "unfused", "fused", "captured", "ranker"]
    assert result["not_captured"] is None


def test_the_benchmark_says_when_a_graph_cannot_be_captured(on_stand_in, stored_bundle):
    printed = on_stand_in("bench.py", stored_bundle("sdm"), *SHAPE)
    assert printed.splitlines()[2].split()[4:] == ["graph", "retriever"]
    assert "This graph cannot be captured as a CUDA graph: " in printed
