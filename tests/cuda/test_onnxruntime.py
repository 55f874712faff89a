"""Exported graphs under onnxruntime's CUDA provider, against the same graphs on the CPU."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx_ir as ir
import onnxruntime
import pytest
import torch
from variety import VARIANTS, make

import ctr_infer
from ctr_infer import Ranker, _native, ort_library
from ctr_infer.bench.captured import captured_runner
from ctr_infer.bench.latency import measure
from ctr_infer.bench.workloads import WORKLOADS
from ctr_infer.export.graph import module_to_onnx, to_onnx
from ctr_infer.layers.sequence.recurrent import InterestEvolution
from ctr_infer.runtime.gpu import CUDA
from ctr_infer.runtime.random_inputs import random_inputs
from ctr_infer.runtime.session import open_session, scorer

HAS_PROVIDER = CUDA in onnxruntime.get_available_providers()
OBSTACLE = _native.cuda_obstacle() or ("" if HAS_PROVIDER else "onnxruntime has no CUDA provider")
pytestmark = pytest.mark.skipif(bool(OBSTACLE), reason=f"needs a GPU: {OBSTACLE}")

SHAPES = [(1, 256, 100), (33, 1, 17), (2, 3, 0), (2, 0, 3)]
SEQUENCES = [name for name in VARIANTS if name.startswith(("dien", "din"))]


@pytest.mark.parametrize("variant", [*SEQUENCES, "deepfm", "pnn-both"])
def test_the_gpu_scores_as_the_cpu_does_plainly_and_captured(variant):
    model = make(variant)
    graph = ir.to_proto(to_onnx(model)).SerializeToString()
    on_cpu = scorer(open_session(graph, threads=1, fused=False))
    on_gpu = scorer(open_session(graph, threads=1, fused=True, device="cuda"))
    for shape in SHAPES:
        inputs = random_inputs(model.inputs, *shape, np.random.default_rng(0))
        np.testing.assert_allclose(on_gpu(inputs), on_cpu(inputs), atol=1e-5, strict=True)

    rng = np.random.default_rng(1)
    first, *others = (random_inputs(model.inputs, 2, 40, 30, rng) for _ in range(4))
    session = open_session(graph, threads=1, fused=True, device="cuda", capture=True)
    captured = captured_runner(session, first, [on_cpu(first)])
    for number, inputs in enumerate(others):
        inputs["history_length"] = np.array([number, 30 - number])
        np.testing.assert_allclose(captured(inputs)[0], on_cpu(inputs), atol=1e-5, strict=True)


def test_the_benchmark_times_a_captured_request_that_agrees_with_the_plain_one(bundle_of):
    result = measure(bundle_of("dien").folder, WORKLOADS["request"], device="cuda", seconds=0.05)
    assert result["not_captured"] is None
    assert {"fused", "captured"} <= result["latency"].keys()
    assert result["largest_difference"] < 1e-5


def test_no_tensor_of_dien_is_copied_between_its_nodes(bundle_of, tmp_path):
    bundle = bundle_of("dien")
    session = open_session(
        bundle.model_path, threads=1, fused=True, device="cuda", profile=tmp_path / "profile"
    )
    scorer(session)(random_inputs(bundle.inputs, 2, 5, 9, np.random.default_rng(0)))
    events = json.loads(Path(session.end_profiling()).read_text())
    nodes = [each["args"] for each in events if each["cat"] == "Node"]
    placed = {(each["op_name"], each["provider"]) for each in nodes}
    assert {("Gru", CUDA), ("DotAugru", CUDA)} <= placed
    assert not {"MemcpyToHost", "MemcpyFromHost"} & dict(placed).keys()


def test_threads_that_share_a_ranker_get_the_cpus_scores(bundle_of):
    folder = bundle_of("dien").folder
    on_cpu, on_gpu = Ranker(folder), Ranker(folder, device="cuda")
    requests = [
        {"history": {"item_id": list(range(n % 21))}, "candidates": {"item_id": list(range(n))}}
        for n in range(200)
    ]
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda request: on_gpu.score(**request), requests))
    for request, scores in zip(requests, results, strict=True):
        np.testing.assert_allclose(scores, on_cpu.score(**request), atol=1e-5)


def test_a_file_gets_the_cpus_scores(bundle_of, small_log, tmp_path):
    def scores(device):
        out, folder = tmp_path / device, bundle_of("dien").folder
        ctr_infer.score_file(folder, small_log, out, history=small_log, device=device)
        return np.loadtxt(out, skiprows=1)

    np.testing.assert_allclose(scores("cuda"), scores("cpu"), atol=1e-5)


def test_a_captured_graph_replays_on_new_inputs():
    def draw():
        lengths = torch.randint(21, (3,))
        return {"keys": torch.randn(3, 20, 8), "lengths": lengths, "scores": torch.randn(3, 5, 20)}

    layer = InterestEvolution(8, 36, attention="scores")
    options = onnxruntime.SessionOptions()
    options.register_custom_ops_library(ort_library(cuda=True))
    graph = module_to_onnx(layer, draw(), {}).SerializeToString()
    onnxruntime.preload_dlls()
    session = onnxruntime.InferenceSession(graph, options, [(CUDA, {"enable_cuda_graph": 1})])
    assert CUDA in session.get_providers()

    def on_gpu(tensor):
        return onnxruntime.OrtValue.ortvalue_from_numpy(tensor.numpy(), "cuda", 0)

    values = {name: on_gpu(tensor) for name, tensor in draw().items()}
    output, binding = on_gpu(torch.zeros(3, 5, 36)), session.io_binding()
    for name, value in values.items():
        binding.bind_ortvalue_input(name, value)
    binding.bind_ortvalue_output("output", output)
    for _ in range(4):  # the first run captures
        inputs = draw()
        for name, tensor in inputs.items():
            values[name].update_inplace(tensor.numpy())
        session.run_with_iobinding(binding)
        np.testing.assert_allclose(output.numpy(), layer(*inputs.values()).detach(), atol=1e-5)
