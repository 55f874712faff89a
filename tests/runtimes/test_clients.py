"""The clients notice what is wrong, and run what the docs show."""

import re
import shutil
import subprocess
import sys
import tomllib

import numpy as np
import onnx
import pytest

from ctr_infer import Ranker, ort_library

HEADER = '<ir_version: 8, opset_import: ["" : 18]>'
SIGNATURE = "(float[U, N] given) => (float[U, N] score)"
NEGATE = onnx.parser.parse_model(f"{HEADER} negate {SIGNATURE} {{ score = Neg (given) }}")


def negation(given, score):
    return {"given": -np.array(given, np.float32), "score": np.array(score, np.float32)}


def test_a_mismatch_fails_and_is_named(client, write_bundle):
    right = {
        "close": negation([[0.5, 0.1]], [[0.5, 0.100_008]]),
        "close-and-large": negation([[1000, -1000]], [[1000.008, -1000.008]]),
        "empty": negation([[]], [[]]),
    }
    wrong = {
        "far": negation([[0.5, 0.1]], [[0.5, 0.100_012]]),
        "far-and-large": negation([[-1000]], [[-1000.012]]),
        "nan": negation([[np.nan, 0.5]], [[0.5, 0.5]]),
        "infinite": negation([[np.inf]], [[1]]),
        "shape": negation([[0.5, 0.5]], [[0.5], [0.5]]),
    }
    write_bundle(NEGATE, right)
    process = client.replay(write_bundle(NEGATE, wrong, "item_"))
    verdicts = {path.stem: verdict for path, verdict in process.verdicts.items()}
    assert verdicts == dict.fromkeys(right, "ok") | dict.fromkeys(wrong, "FAILED")
    assert process.returncode == 1


@pytest.mark.parametrize("name", ["newest", "cpp", "node", "openvino"])
def test_every_output_is_compared(name, client_of, write_bundle):
    signature = '(float[U, N] given) => (float[U, N] score, float[U, N] "score.buy")'
    nodes = 'score = Neg (given)  "score.buy" = Abs (given)'
    proto = onnx.parser.parse_model(f"{HEADER} both {signature} {{ {nodes} }}")
    seconds = {"right": 0.5, "wrong": 0.6, "nan": np.nan}
    first = negation([[0.5]], [[0.5]])
    cases = {key: first | {"score.buy": np.float32([[x]])} for key, x in seconds.items()}
    process = client_of(name).replay(write_bundle(proto, cases))
    verdicts = {path.stem: verdict for path, verdict in process.verdicts.items()}
    assert verdicts == {"right": "ok", "wrong": "FAILED", "nan": "FAILED"}


@pytest.mark.parametrize("name", ["newest", "cpp", "node"])
def test_a_bundle_with_nothing_to_replay_fails(name, client_of, write_bundle):
    process = client_of(name).replay(write_bundle(NEGATE, {}))
    assert process.returncode == 1
    assert "Nothing to replay" in process.stderr


@pytest.mark.parametrize("name", ["oldest", "cpp", "node", "openvino"])
def test_weights_beside_the_graph_are_read(name, client_of, write_bundle):
    proto = onnx.parser.parse_model(f"{HEADER} add {SIGNATURE} {{ score = Add (given, weights) }}")
    weights = np.arange(999, dtype=np.float32)[None]
    proto.graph.initializer.append(onnx.numpy_helper.from_array(weights, "weights"))
    onnx.external_data_helper.convert_model_to_external_data(proto, location="model.onnx.data")
    folder = write_bundle(proto, {"sum": {"given": weights, "score": 2 * weights}})
    assert (folder / "model.onnx.data").stat().st_size == weights.nbytes
    assert client_of(name).replay(folder).returncode == 0


@pytest.mark.parametrize("name", ["newest", "oldest", "cpp"])
def test_the_kernels_run_since_the_library_needs_no_functions(name, client_of, bundle_of, tmp_path):
    folder = shutil.copytree(bundle_of("dien").folder, tmp_path / "dien")
    proto = onnx.load(folder / "model.onnx")
    del proto.functions[:]
    onnx.save(proto, folder / "model.onnx")
    assert client_of(f"{name}-library").replay(folder).returncode == 0
    assert "is not a registered function/op" in client_of(name).replay(folder).stderr


def test_ranker_works_on_the_oldest_onnxruntime_that_we_ask_for(client_of, bundle_of, pytestconfig):
    request = {"history": {"item_id": [1, 2, 3]}, "candidates": {"item_id": [4, 5]}}
    script = f"""import ctr_infer, onnxruntime, sys
print(onnxruntime.__version__, *ctr_infer.Ranker(sys.argv[1]).score(**{request}))"""
    folder = bundle_of("dien").folder
    version, *scores = subprocess.check_output(
        [sys.executable, "-c", script, folder], env=client_of("oldest").environment, text=True
    ).split()
    np.testing.assert_allclose(np.float32(scores), Ranker(folder).score(**request), atol=1e-5)
    needs = " ".join(tomllib.loads(pytestconfig.inipath.read_text())["project"]["dependencies"])
    assert set(re.findall(r"onnxruntime\S*>=([\d.]+)", needs)) == {version.rsplit(".", 1)[0]}


def test_the_packaged_library_exports_only_its_registration():
    symbols = ["nm", "--dynamic", "--defined-only", "--format=just-symbols", ort_library()]
    assert subprocess.check_output(symbols, text=True).split() == ["RegisterCustomOps"]


def test_the_code_in_the_docs_is_the_clients_own(page, pytestconfig):
    suffixes = {"python": "py", "js": "mjs", "cpp": "cpp"}
    blocks = re.findall(rf"^```({'|'.join(suffixes)})\n(.*?)^```", page, re.MULTILINE | re.DOTALL)
    assert {language for language, _ in blocks} == set(suffixes)
    for language, block in blocks:
        source = (pytestconfig.rootpath / f"tools/clients/replay.{suffixes[language]}").read_text()
        for part in block.strip().split("\n\n"):
            assert " ".join(part.split()) in " ".join(source.split())


def test_the_docs_show_each_command(client, page):
    command = " ".join(client.command).replace(sys.executable, "python")
    assert f"\n{command.replace(ort_library(), '$LIBRARY')} dien" in page
