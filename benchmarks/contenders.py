"""Other ways to score a DIEN request on a CPU, each on one thread."""

from collections.abc import Sequence

import numpy as np
import onnx_ir as ir
import openvino
import torch

from benchmarks import deepctr, rechub
from benchmarks.torch_gru import TorchGRU
from ctr_infer import Bundle, Run
from ctr_infer.bench.latency import serving
from ctr_infer.bench.timing import Contender
from ctr_infer.export.graph import optimise
from ctr_infer.layers.batch import Batch
from ctr_infer.ops import reference_ops
from ctr_infer.schema import Schema
from ctr_infer.storage.arrays import Arrays


def pytorch(run: Run, requests: Sequence[Arrays]) -> Contender:
    """Our model without its kernels. It still computes the user once."""
    model = run.model.eval()
    model.extract = TorchGRU(model.get_submodule("extract"))

    def serve(batch: Batch) -> np.ndarray:
        with torch.inference_mode(), reference_ops():
            return model.score(batch).numpy()

    return serving(serve, [Batch.from_inputs(each) for each in requests])


def on_openvino(bundle: Bundle, requests: Sequence[Arrays]) -> Contender:
    """Our portable graph, compiled for this one shape, which is OpenVINO's fastest way."""
    core = openvino.Core()
    inlined = ir.load(bundle.model_path)
    optimise(inlined)
    model = core.read_model(ir.to_proto(inlined).SerializeToString(), b"")
    model.reshape({name: list(array.shape) for name, array in requests[0].items()})
    settings = {"INFERENCE_NUM_THREADS": 1, "INFERENCE_PRECISION_HINT": "f32"}
    request = core.compile_model(model, "CPU", settings).create_infer_request()
    return serving(lambda inputs: request.infer(inputs, share_inputs=True)[0], requests)


def torch_rechub(schema: Schema, width: int, requests: Sequence[Arrays]) -> Contender:
    model = rechub.make_model("dien", schema, width).eval()
    rows = [
        {k: torch.from_numpy(v) for k, v in rechub.features(each, schema).items()}
        for each in requests
    ]
    return serving(torch.inference_mode()(model), rows)


def deepctr_torch(schema: Schema, width: int, requests: Sequence[Arrays]) -> Contender:
    steps = requests[0][f"history.{schema.item}"].shape[1]
    model = deepctr.make_model("dien", schema, steps, width).eval()
    rows = [deepctr.features(model, each, schema) for each in requests]
    return serving(torch.inference_mode()(model), rows)
