"""How a run is exported. What cannot work is refused here, before any training."""

from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import get_args

from ctr_infer import _native
from ctr_infer.errors import InputError
from ctr_infer.export.passes.precision import Precision
from ctr_infer.export.passes.rounding import EmbeddingPrecision


@dataclass(frozen=True)
class ExportOptions:
    """The keywords that `export_run` and `train_and_export` take for the form of a bundle."""

    portable: bool = False  # standard operators only
    precision: Precision = "fp32"  # of the kernels; int16 may move a score by 1e-4 at most
    embedding_precision: EmbeddingPrecision = "fp32"  # in which the tables are stored
    raw_ids: bool = False  # model.onnx takes strings
    triton: str | Path | None = None  # a model repository, which gains this model
    triton_root: str | None = None  # where the server will find that folder
    triton_gpu: bool = False  # the server runs the model on its GPUs

    def __post_init__(self) -> None:
        for flag, value, allowed in (
            ("--precision", self.precision, get_args(Precision)),
            ("--embedding-precision", self.embedding_precision, get_args(EmbeddingPrecision)),
        ):
            if value not in allowed:
                raise InputError(f"{flag} is {' or '.join(allowed)}, not {value!r}")
        if self.portable and self.precision == "int16":
            raise InputError(
                "--precision int16 needs the kernel library, which --portable leaves out"
            )
        if self.portable and self.raw_ids:
            raise InputError(
                "--raw-ids needs onnxruntime's string operators, and --portable is for other "
                "runtimes; leave one of them out"
            )
        if self.triton_root is not None and self.triton is None:
            raise InputError(
                "--triton-root says where the server finds --triton DIR; give that too"
            )
        if self.triton_gpu and self.triton is None:
            raise InputError("--triton-gpu says how the server runs --triton DIR; give that too")
        if self.triton_gpu and not self.portable and not _native.HAS_CUDA:
            raise InputError(
                "--triton-gpu needs the CUDA kernels, and ctr-infer was installed without them; "
                "reinstall it with nvcc on the PATH"
            )
        if self.triton_root is not None and not PurePosixPath(self.triton_root).is_absolute():
            raise InputError(
                f"--triton-root is an absolute path inside the server, not {self.triton_root!r}"
            )
