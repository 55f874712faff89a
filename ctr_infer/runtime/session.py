"""The one place where an onnxruntime session is made."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime

from ctr_infer.cores import available_cores
from ctr_infer.errors import InputError
from ctr_infer.runtime.gpu import CUDA, open_on_gpu
from ctr_infer.runtime.library import ort_library
from ctr_infer.storage.arrays import Arrays

ERRORS_ONLY = 3
DATA_FOLDER = "session.model_external_initializers_file_folder_path"


def open_session(
    model: Path | bytes,
    *,
    threads: int | None,
    fused: bool,
    device: str = "cpu",
    capture: bool = False,
    profile: Path | None = None,
    data_folder: Path | None = None,
) -> onnxruntime.InferenceSession:
    """A session on `device`, with `threads` threads, or one for every core for `None`.

    `fused` registers our kernels, which then take the place of the graph's local functions.
    `capture` has a GPU record its first run as a CUDA graph, and replay that on the same buffers.
    `profile` starts the name of the file that the session's `end_profiling()` writes.
    `data_folder` holds the external data of a model that is given as bytes.
    """
    if threads is not None and threads < 1:
        raise InputError(f"threads must be 1 or more, not {threads}")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads or available_cores()
    options.log_severity_level = ERRORS_ONLY
    if profile:
        options.enable_profiling = True
        options.profile_file_prefix = str(profile)
    if data_folder:
        options.add_session_config_entry(DATA_FOLDER, str(data_folder))
    if device != "cpu":
        return open_on_gpu(model, options, device, fused=fused, capture=capture)
    if fused:
        options.register_custom_ops_library(ort_library())
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def runner(session: onnxruntime.InferenceSession) -> Callable[[Arrays], list[np.ndarray]]:
    """From the graph's inputs to its outputs, both in the host's memory, on any thread."""
    outputs = [each.name for each in session.get_outputs()]

    def through_binding(inputs: Arrays) -> list[np.ndarray]:
        binding = session.io_binding()  # one for each call, as threads cannot share it
        for name, array in inputs.items():
            binding.bind_cpu_input(name, np.ascontiguousarray(array))
        for name in outputs:
            binding.bind_output(name)
        session.run_with_iobinding(binding)
        return list(binding.copy_outputs_to_cpu())

    has_strings = any(each.type == "tensor(string)" for each in session.get_inputs())
    if CUDA in session.get_providers() and not has_strings:  # which cannot be bound
        return through_binding
    return partial(session.run, outputs)


def scorer(session: onnxruntime.InferenceSession) -> Callable[[Arrays], np.ndarray]:
    """As `runner`, for the first output."""
    run = runner(session)
    return lambda inputs: run(inputs)[0]
