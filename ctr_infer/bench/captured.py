"""A request as one CUDA graph, which spares the host a launch for each node."""

from collections.abc import Callable, Sequence

import numpy as np
from onnxruntime import InferenceSession, OrtValue

from ctr_infer.errors import InputError
from ctr_infer.runtime.gpu import CUDA, FAILURES
from ctr_infer.storage.arrays import Arrays


def captured_runner(
    session: InferenceSession, inputs: Arrays, outputs: Sequence[np.ndarray]
) -> Callable[[Arrays], list[np.ndarray]]:
    """As `runner`, for a session opened with `capture`, on one thread and with one set of shapes.

    `inputs` and `outputs` are an example of those shapes. A graph keeps the addresses that it was
    captured with, so each request is copied to the same buffers on the GPU, and its outputs back.
    """
    index = int(session.get_provider_options()[CUDA]["device_id"])

    def on_gpu(array: np.ndarray) -> OrtValue:
        return OrtValue.ortvalue_from_numpy(np.ascontiguousarray(array), "cuda", index)

    buffers = {name: on_gpu(array) for name, array in inputs.items()}
    results = [on_gpu(array) for array in outputs]
    binding = session.io_binding()
    for name, buffer in buffers.items():
        binding.bind_ortvalue_input(name, buffer)
    for output, result in zip(session.get_outputs(), results, strict=True):
        binding.bind_ortvalue_output(output.name, result)

    def run(request: Arrays) -> list[np.ndarray]:
        for name, buffer in buffers.items():
            buffer.update_inplace(np.ascontiguousarray(request[name]))
        session.run_with_iobinding(binding)
        return [each.numpy() for each in results]

    try:
        run(inputs)  # which captures
    except FAILURES as error:
        raise InputError(f"the capture failed: {error}") from error
    return run
