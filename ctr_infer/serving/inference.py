"""The Open Inference Protocol's inference request, run on a bundle's graph as it stands."""

from typing import Any

from pydantic_core import to_json
from starlette.datastructures import Headers
from starlette.responses import Response

from ctr_infer.errors import InputError
from ctr_infer.runtime.bundle_runner import BundleRunner
from ctr_infer.serving.limits import check_size
from ctr_infer.serving.messages import InferInput, InferRequest, OutputParameters, json_response
from ctr_infer.serving.tensors import Tensor
from ctr_infer.storage.arrays import Arrays

JSON_LENGTH = "Inference-Header-Content-Length"  # binary tensors follow that many bytes of JSON
VERSION = "1"  # the only one, as in a Triton repository


class Endpoint:
    def __init__(self, name: str, model: BundleRunner) -> None:
        self.name, self._graph = name, model.graph
        self.inputs = {each.name: Tensor.of(each) for each in model.session.get_inputs()}
        self.outputs = {each.name: Tensor.of(each) for each in model.session.get_outputs()}
        self._parameters = {"checksum": model.bundle.checksum}

    def metadata(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "versions": [VERSION],
            "platform": "onnxruntime_onnx",
            "inputs": [each.metadata() for each in self.inputs.values()],
            "outputs": [each.metadata() for each in self.outputs.values()],
            "parameters": self._parameters,
        }

    def infer(self, body: bytes, headers: Headers) -> Response:
        split = _json_length(headers.get(JSON_LENGTH), len(body))
        request = InferRequest.parse(body[:split])
        wanted = self._wanted(request)
        self._check(request.inputs)
        return self._response(
            request, self._graph.run(self._arrays(request.inputs, body, split)), wanted
        )

    def _wanted(self, request: InferRequest) -> dict[str, bool]:
        """The outputs to give, and whether each is to be binary."""
        binary = bool(request.parameters and request.parameters.binary_data_output)
        wanted = {}
        for output in request.outputs or ():
            if output.name not in self.outputs:
                raise InputError(f"the model gives {', '.join(self.outputs)}, not {output.name!r}")
            own = output.parameters or OutputParameters()
            if own.classification or own.shared_memory_region:
                raise InputError("the classification and shared memory extensions are not offered")
            wanted[output.name] = binary if own.binary_data is None else own.binary_data
        return wanted or dict.fromkeys(self.outputs, binary)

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

    def _response(
        self, request: InferRequest, results: Arrays, wanted: dict[str, bool]
    ) -> Response:
        outputs, tensors = [], []
        for name, is_binary in wanted.items():
            result = results[name]
            outputs.append(output := self.outputs[name].metadata() | {"shape": result.shape})
            if is_binary:
                output["parameters"] = {"binary_data_size": result.nbytes}
                tensors.append(result.tobytes())
            else:
                output["data"] = result.ravel().tolist()
        fields: dict[str, Any] = {"model_name": self.name, "model_version": VERSION}
        fields |= {"parameters": self._parameters, "outputs": outputs}
        if request.id is not None:
            fields["id"] = request.id
        if not tensors:
            return json_response(fields)
        text = to_json(fields, inf_nan_mode="null")
        headers = {JSON_LENGTH: str(len(text))}
        return Response(b"".join([text, *tensors]), 200, headers, "application/octet-stream")


def _json_length(header: str | None, most: int) -> int:
    if header is None:
        return most
    if not (header.isdecimal() and len(header) < 20 and int(header) <= most):
        raise InputError(f"{JSON_LENGTH} must be a number up to the body's {most}, not {header!r}")
    return int(header)
