"""The Open Inference Protocol's inference request, run on a bundle's graph as it stands."""

from typing import Any

import numpy as np
from onnxruntime import InferenceSession
from pydantic_core import to_json
from starlette.datastructures import Headers
from starlette.responses import Response

from ctr_infer.errors import InputError
from ctr_infer.runtime.session import scorer
from ctr_infer.serving.limits import check_size
from ctr_infer.serving.messages import InferInput, InferRequest, OutputParameters, json_response
from ctr_infer.serving.tensors import Tensor
from ctr_infer.storage.arrays import Arrays

JSON_LENGTH = "Inference-Header-Content-Length"  # binary tensors follow that many bytes of JSON
VERSION = "1"  # the only one, as in a Triton repository


class Graph:
    def __init__(self, name: str, session: InferenceSession) -> None:
        self.name = name
        self.inputs = {each.name: Tensor.of(each) for each in session.get_inputs()}
        (self.output,) = map(Tensor.of, session.get_outputs())
        self._run = scorer(session)

    def metadata(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "versions": [VERSION],
            "platform": "onnxruntime_onnx",
            "inputs": [each.metadata() for each in self.inputs.values()],
            "outputs": [self.output.metadata()],
        }

    def infer(self, body: bytes, headers: Headers) -> Response:
        split = _json_length(headers.get(JSON_LENGTH), len(body))
        request = InferRequest.parse(body[:split])
        binary = self._wants_binary(request)
        self._check(request.inputs)
        return self._response(request, self._run(self._arrays(request.inputs, body, split)), binary)

    def _wants_binary(self, request: InferRequest) -> bool:
        binary = bool(request.parameters and request.parameters.binary_data_output)
        for output in request.outputs or ():
            if output.name != self.output.name:
                raise InputError(f"the model's output is {self.output.name}, not {output.name!r}")
            own = output.parameters or OutputParameters()
            if own.classification or own.shared_memory_region:
                raise InputError("the classification and shared memory extensions are not offered")
            binary = binary if own.binary_data is None else own.binary_data
        return binary

    def _check(self, inputs: list[InferInput]) -> None:
        """Names, types and shapes, before any data is read."""
        missing = dict(self.inputs)
        lengths: dict[str, int] = {}
        for each in inputs:
            if each.name not in self.inputs:
                raise InputError(f"there is no input {each.name!r}; give {', '.join(self.inputs)}")
            if each.name not in missing:
                raise InputError(f"{each.name} is given twice")
            missing.pop(each.name).check(each.datatype, each.shape, lengths)
        if missing:
            raise InputError(f"these inputs are missing: {', '.join(missing)}")
        check_size(lengths)

    def _arrays(self, inputs: list[InferInput], body: bytes, start: int) -> Arrays:
        arrays = {}
        for each in inputs:
            tensor = self.inputs[each.name]
            size = each.parameters.binary_data_size if each.parameters else None
            if size is None and each.data is not None:
                arrays[each.name] = tensor.from_json(each.data, each.shape)
            elif size is None or each.data:
                raise InputError(f"{each.name} needs either data or a binary_data_size")
            elif start + size > len(body):
                raise InputError(f"the body ends before the binary data of {each.name} does")
            else:  # a slice is a copy, which aligns it
                arrays[each.name] = tensor.from_bytes(body[start : start + size], each.shape)
                start += size
        if start < len(body):
            raise InputError(f"{len(body) - start} bytes of binary data belong to no input")
        return arrays

    def _response(self, request: InferRequest, result: np.ndarray, binary: bool) -> Response:
        output = self.output.metadata() | {"shape": result.shape}
        fields = {"model_name": self.name, "model_version": VERSION, "outputs": [output]}
        if request.id is not None:
            fields["id"] = request.id
        if not binary:
            output["data"] = result.ravel().tolist()
            return json_response(fields)
        output["parameters"] = {"binary_data_size": result.nbytes}
        text = to_json(fields)
        headers = {JSON_LENGTH: str(len(text))}
        return Response(text + result.tobytes(), 200, headers, "application/octet-stream")


def _json_length(header: str | None, most: int) -> int:
    if header is None:
        return most
    if not (header.isdecimal() and len(header) < 20 and int(header) <= most):
        raise InputError(f"{JSON_LENGTH} must be a number up to the body's {most}, not {header!r}")
    return int(header)
