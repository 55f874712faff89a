"""Where the compiled parts of the package are."""

from pathlib import Path

from ctr_infer import _native


def ort_library(*, cuda: bool = False) -> str:
    """The path to give onnxruntime's `SessionOptions.register_custom_ops_library`.

    The library for `cuda` leaves out the operators that have only a CPU kernel, so that their
    standard operators run on the GPU. Only an install with the CUDA kernels has it.
    """
    name = "libctr_infer_ort_cuda.so" if cuda else "libctr_infer_ort.so"
    return str(Path(_native.__file__).with_name("lib") / name)
