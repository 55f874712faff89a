"""The Open Inference Protocol, through Triton's own client and by hand."""

import json
from unittest.mock import patch

import numpy as np
import onnx_ir as ir
import pytest
from tritonclient.http import InferenceServerClient, InferInput, InferRequestedOutput
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from ctr_infer import InputError, export_run
from ctr_infer.runtime.random_inputs import random_inputs
from ctr_infer.serving.tensors import Tensor

JSON_LENGTH = "Inference-Header-Content-Length"


def triton_inputs(arrays, binary=lambda array: True):
    return [
        InferInput(name, list(array.shape), np_to_triton_dtype(array.dtype)).set_data_from_numpy(
            array, binary(array)
        )
        for name, array in arrays.items()
    ]


def check_test_vectors(server, bundle, **options):
    with InferenceServerClient(server.address) as client:
        for name, arrays in bundle.test_vectors().items():
            expected = arrays.pop(bundle.output)
            result = client.infer(server.name, triton_inputs(arrays, **options))
            assert result.get_output(bundle.output)["parameters"] == {
                "binary_data_size": expected.nbytes
            }
            np.testing.assert_allclose(
                result.as_numpy(bundle.output), expected, 0, 1e-5, err_msg=name, strict=True
            )


@pytest.fixture
def client(server):
    with InferenceServerClient(server.address) as client:
        yield client


@pytest.fixture
def arrays(bundle):
    return random_inputs(bundle.inputs, 2, 9, 4, np.random.default_rng(0))


@pytest.fixture
def inputs(arrays):
    """As nested JSON by name, with null for NaN."""
    return {
        name: {
            "name": name,
            "datatype": np_to_triton_dtype(array.dtype),
            "shape": list(array.shape),
            "data": json.loads(json.dumps(array.tolist()).replace("NaN", "null")),
        }
        for name, array in arrays.items()
    }


def test_tritons_client_gets_pytorchs_scores_with_its_default_settings(server, bundle):
    check_test_vectors(server, bundle)


def test_a_retrieval_bundle_gives_user_vectors(retrieval_server, bundle_of):
    bundle = bundle_of("sdm")
    check_test_vectors(retrieval_server, bundle)
    width = bundle.test_vectors()["single"]["user_vector"].shape[1]
    assert retrieval_server.ask(retrieval_server.model).json["outputs"] == [
        {"name": "user_vector", "datatype": "FP32", "shape": [-1, width]}
    ]


def test_a_graph_with_raw_ids_takes_bytes(serving, run, bundle, tmp_path):
    with patch("ctr_infer.export.bundle.to_onnx", return_value=ir.load(bundle.model_path)):
        raw = export_run(run, tmp_path / "raw", raw_ids=True)
    with serving(raw.folder) as server:
        items = {"name": "candidate.item_id", "datatype": "BYTES", "shape": [-1, -1]}
        assert items in server.ask(server.model).json["inputs"]
        check_test_vectors(server, raw)
        check_test_vectors(server, raw, binary=lambda array: array.dtype.kind == "f")


def test_bytes_are_lengths_and_utf8():
    tensor = Tensor("ids", "BYTES", ("U",))
    raw = b"\2\0\0\0\xc3\xa9" + b"\0\0\0\0" + b"\2\0\0\0a\0"
    assert tensor.from_bytes(raw, [3]).tolist() == ["é", "", "a\0"]
    for cause, bad in {
        "has 2 values": raw[:10],
        "runs past the end": raw[:-1],
        "past the end": raw + b"\0",
        "not UTF-8": raw[:-1] + b"\xff",
    }.items():
        with pytest.raises(InputError, match=cause):
            tensor.from_bytes(bad, [3])


def test_json_and_binary_inputs_mix(server, bundle):
    check_test_vectors(server, bundle, binary=lambda array: array.dtype.kind == "f")


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("compression", ["gzip", "deflate"])
def test_the_clients_options(server, client, ranker, arrays, binary, compression):
    result = client.infer(
        server.name,
        triton_inputs(arrays)[::-1],
        model_version="1",
        outputs=[InferRequestedOutput("score", binary)],
        request_id="nº 7",
        priority=1,
        request_compression_algorithm=compression,
        response_compression_algorithm=compression,
    )
    assert result.get_response()["id"] == "nº 7"
    assert ("data" not in result.get_output("score")) == binary
    np.testing.assert_array_equal(result.as_numpy("score"), ranker.score_encoded(arrays))


def test_health_and_metadata(server, client, bundle):
    assert client.is_server_live()
    assert client.is_server_ready()
    assert server.ask("/v2/health/ready").json == {"live": True, "ready": True}  # KServe's reads it
    assert client.is_model_ready(server.name)
    assert client.is_model_ready(server.name, "1")
    assert not client.is_model_ready(server.name, "2")
    assert not client.is_model_ready("dien")
    assert client.get_server_metadata()["extensions"] == ["binary_tensor_data"]
    metadata = client.get_model_metadata(server.name)
    assert metadata["name"] == bundle.folder.name
    assert metadata["outputs"] == [{"name": "score", "datatype": "FP32", "shape": [-1, -1]}]
    vector = bundle.test_vectors()["single"]
    assert {each["name"]: (each["datatype"], each["shape"]) for each in metadata["inputs"]} == {
        name: (np_to_triton_dtype(vector[name].dtype), [-1] * vector[name].ndim)
        for name in vector.keys() - {"score"}
    }


def test_the_client_sees_why_it_is_refused(server, client, arrays):
    with pytest.raises(InferenceServerException, match=f"404.*'dien'.*{server.name}"):
        client.infer("dien", triton_inputs(arrays))
    outputs = [InferRequestedOutput("score", class_count=2)]
    with pytest.raises(InferenceServerException, match=r"400.*classification"):
        client.infer(server.name, triton_inputs(arrays), outputs=outputs)
    with pytest.raises(InferenceServerException, match=r"404.*no route"):
        client.load_model(server.name)


def test_json_may_be_nested_and_null_is_a_missing_number(server, ranker, arrays, inputs):
    assert np.isnan(arrays["candidate.price"]).any()
    scores = ranker.score_encoded(arrays).ravel().tolist()
    assert server.ask(f"{server.model}/infer", {"inputs": [*inputs.values()]}).json == {
        "model_name": server.name,
        "model_version": "1",
        "parameters": {"checksum": ranker.bundle.checksum},
        "outputs": [{"name": "score", "datatype": "FP32", "shape": [2, 9], "data": scores}],
    }


@pytest.mark.parametrize(
    ("cause", "name", "change"),
    [
        ("no input 'length'", "history_length", {"name": "length"}),
        ("user.user_id is given twice", "history_length", {"name": "user.user_id"}),
        ("must be INT64, not INT32", "history_length", {"datatype": "INT32"}),
        ("has 1 axes", "history_length", {"shape": [2, 1]}),
        ("U is 2 in other inputs", "history_length", {"shape": [1], "data": [1]}),
        ("N is 9 in other inputs", "candidate.price", {"shape": [2, 1], "data": [1, 1]}),
        ("shape.0: Input should be greater", "history_length", {"shape": [-1]}),
        ("has 3 values, but the shape [2] needs 2", "history_length", {"data": [1, 2, 3]}),
        ("cannot hold 1.5", "history_length", {"data": [1, 1.5]}),
        ("cannot hold True", "history_length", {"data": [1, True]}),
        ("cannot hold None", "history_length", {"data": [1, None]}),
        ("cannot hold '1'", "history.price", {"data": ["1"] * 8}),
        ("too large for INT64", "history_length", {"data": [1, 2**63]}),
        ("too large for FP32", "history.price", {"data": [1e39] * 8}),
        ("no NaN", "history.price", {"data": [np.nan] * 8}),
        ("ragged", "history.price", {"data": [[1] * 5, [1] * 3]}),
        ("ragged", "history.price", {"data": [[1] * 2] * 4}),
        ("either data or a binary_data_size", "history_length", {"data": None}),
        ("either data or", "history_length", {"parameters": {"binary_data_size": 16}}),
    ],
)
def test_a_bad_tensor_is_refused(server, refused, inputs, cause, name, change):
    inputs[name] |= change
    refused(400, cause, f"{server.model}/infer", {"inputs": [*inputs.values()]})


def test_missing_inputs_and_unknown_outputs_are_named(server, refused, inputs):
    route, (first, *rest) = f"{server.model}/infer", inputs.values()
    refused(400, f"missing: {first['name']}", route, {"inputs": rest})
    refused(400, "not 'y'", route, {"inputs": [first, *rest], "outputs": [{"name": "y"}]})


@pytest.mark.parametrize(
    ("cause", "declared", "sent", "header"),
    [
        ("the body ends before", 16, 15, None),
        ("1 bytes of binary data belong to no input", 16, 17, None),
        ("has 8 bytes, but INT64 of the shape [2] needs 16", 8, 8, None),
        (JSON_LENGTH, 16, 16, "-1"),
        (JSON_LENGTH, 16, 16, "9" * 5000),
        (JSON_LENGTH, 16, 16, "999999"),
        ("not valid JSON", 16, 16, "10"),
    ],
    ids=range(7),
)
def test_bad_binary_data_is_refused(server, refused, inputs, cause, declared, sent, header):
    inputs["history_length"] |= {"data": None, "parameters": {"binary_data_size": declared}}
    text = json.dumps({"inputs": [*inputs.values()]}).encode()
    headers = {JSON_LENGTH: header or len(text)}
    refused(400, cause, f"{server.model}/infer", text + bytes(sent), headers)


@pytest.mark.parametrize(
    ("cause", "users", "candidates", "steps", "members"),
    [
        ("at least one user", 0, 1, 1, 1),
        ("at most 4,096 users", 2**62, 0, 0, 0),
        ("at most 10,000 steps", 1, 0, 10_001, 1),
        ("at most 100,000 candidates", 1001, 100, 0, 1),
        ("at most 1,000,000 users x members", 1000, 0, 0, 1001),
        ("at most 4,000,000 users x candidates x steps", 2, 2001, 1000, 1),
        ("at most 4,000,000 users x candidates x steps", 4096, 0, 1000, 1),
    ],
)
def test_shapes_alone_cannot_ask_for_unbounded_work(
    server, refused, inputs, cause, users, candidates, steps, members
):
    for name, each in inputs.items():
        shape = [users, steps if name.startswith("history.") else candidates, members]
        each |= {"shape": shape[: len(each["shape"])], "data": []}
    refused(400, cause, f"{server.model}/infer", {"inputs": [*inputs.values()]})
