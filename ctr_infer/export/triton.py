"""A bundle's graph as one model of a Triton repository.

DIR/NAME/
  config.pbtxt
  1/model.onnx            a folder of that name, if the graph has external data
  libctr_infer_ort.so     if the graph has fused operators
  manifest.json           says which files are ours to replace
"""

import hashlib
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path, PurePosixPath

import onnx
from google.protobuf.text_encoding import CEscape
from onnx import TensorProto

from ctr_infer.errors import InputError
from ctr_infer.export.choices import USUAL_ROOT
from ctr_infer.export.options import ExportOptions
from ctr_infer.runtime.bundle import EXTERNAL_DATA, MODEL, Bundle
from ctr_infer.runtime.library import ort_library
from ctr_infer.storage.manifest import Format
from ctr_infer.storage.staging import staged

TRITON = Format("Triton model")
CONFIG = "config.pbtxt"
_TYPES: dict[int, str] = {
    TensorProto.INT64: "INT64",
    TensorProto.FLOAT: "FP32",
    TensorProto.STRING: "STRING",
}
_ON_CPU = [
    "# For a GPU, export with --triton-gpu. KIND_GPU alone would compute in TF32.",
    "instance_group { kind: KIND_CPU }",
]
_ON_GPU = [
    "instance_group { kind: KIND_GPU }",
    "# Left on, TF32 would round the factors of matrix products to three decimal digits.",
    "optimization { execution_accelerators { gpu_execution_accelerator {",
    '  name: "cuda" parameters { key: "use_tf32" value: "0" }',
    "} } }",
]


@contextmanager
def triton_writer(
    out: Path, options: ExportOptions, *, overwrite: bool, synthetic: bool
) -> Iterator[Callable[[Bundle], None]]:
    """Checks that the model of the bundle `out` may be written, and gives what writes it."""
    if options.triton is None:
        yield lambda bundle: None
        return
    out, repository = out.resolve(), Path(options.triton).resolve()
    if out.is_relative_to(repository) or repository.is_relative_to(out):
        raise InputError(
            f"the bundle {out} and the Triton repository {repository} must not lie one inside the "
            "other; choose another --out or --triton"
        )
    model = repository / out.name
    with staged(model, TRITON, overwrite=overwrite, synthetic=synthetic) as stage:
        _check_unedited(model)
        inside = PurePosixPath(options.triton_root or USUAL_ROOT, out.name)
        yield partial(_write, folder=stage.folder, inside=inside, gpu=options.triton_gpu)
        _check_unedited(model)  # hours may have passed


def _check_unedited(model: Path) -> None:
    if not (config := model / CONFIG).exists():
        return
    if hashlib.sha256(config.read_bytes()).hexdigest() != TRITON.read(model)["files"][CONFIG]:
        raise InputError(
            f"{config} has been edited, so it will not be replaced; move it to "
            f"{model / 'configs'}, where Triton finds it by --model-config-name"
        )


def _write(bundle: Bundle, folder: Path, inside: PurePosixPath, gpu: bool) -> None:
    """`inside` is `folder` as the server will see it."""
    names = [name for name in (MODEL, MODEL + EXTERNAL_DATA) if name in bundle.manifest["files"]]
    version = folder / "1" if len(names) == 1 else folder / "1" / MODEL
    version.mkdir(parents=True)
    for name in names:
        shutil.copyfile(bundle.folder / name, version / name)

    graph = onnx.load(bundle.model_path, load_external_data=False).graph
    lines = [
        f"name: {_quoted(inside.name)}",
        'backend: "onnxruntime"',
        "max_batch_size: 0",  # Triton would batch only requests of equal shape
        *(f"input {_tensor(each)}" for each in graph.input),
        *(f"output {_tensor(each)}" for each in graph.output),
        *(_ON_GPU if gpu else _ON_CPU),
    ]
    if bundle.fused:
        library = Path(shutil.copy(ort_library(cuda=gpu), folder))
        lines.append(
            f"model_operations {{ op_library_filename: {_quoted(inside / library.name)} }}"
        )
    (folder / CONFIG).write_text("\n".join(lines) + "\n", encoding="ascii")
    TRITON.seal(folder, {key: bundle.manifest[key] for key in ("ctr_infer", "model", "synthetic")})


def _tensor(value: onnx.ValueInfoProto) -> str:
    tensor = value.type.tensor_type
    kind, dims = _TYPES[tensor.elem_type], [axis.dim_value or -1 for axis in tensor.shape.dim]
    return f"{{ name: {_quoted(value.name)} data_type: TYPE_{kind} dims: {dims} }}"


def _quoted(text: object) -> str:
    return f'"{CEscape(str(text).encode(), as_utf8=False)}"'
