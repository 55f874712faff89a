"""Graphs made by an earlier release, and run on that release's own kernel library.

    pip install --no-deps --target build/released CHECKOUT

makes the folder that `Release` takes. Its Python runs in another process, and its library in this
one, so that its graphs can take turns with ours.
"""

import os
import subprocess
import sys
from pathlib import Path

import onnxruntime

from benchmarks.report import RESULTS, code_digest
from ctr_infer import Bundle

_TABLE_GRAPH = """
import onnx
from ctr_infer.export.graph import to_onnx
from ctr_infer.models import MODELS
from ctr_infer.schema import Column, Kind, Layout, Role, Schema
columns = tuple(Column(name, Role(role), Kind.CATEGORY, {ids}) for name, role in {roles}.items())
model = MODELS[{model!r}](Schema(Layout.TABLE, columns), MODELS[{model!r}].Settings())
for parameter in model.parameters():
    parameter.data.normal_(0, 0.05)
onnx.save(to_onnx(model), {path!r})
"""


class Release:
    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()
        self.made = RESULTS.resolve() / f"released-{code_digest(self.folder / 'ctr_infer')}"
        self.made.mkdir(parents=True, exist_ok=True)
        self.library = self.run("print(ctr_infer.ort_library())").strip()
        if not Path(self.library).is_relative_to(self.folder):
            raise SystemExit(f"{folder} holds no installed ctr_infer; see benchmarks/released.py.")

    def dien(self) -> Bundle:
        """Trained on the synthetic log with that release's defaults."""
        if not (folder := self.made / "dien").exists():
            self.run(f"ctr_infer.train_and_export('dien', {str(folder)!r})")
        return Bundle(folder)

    def table_graph(self, model: str, roles: dict[str, str], ids: int) -> Path:
        """For categories of `ids` values each."""
        if not (path := self.made / f"{model}.onnx").exists():
            self.run(_TABLE_GRAPH.format(model=model, roles=roles, ids=ids, path=str(path)))
        return path

    def session(self, graph: Path) -> onnxruntime.InferenceSession:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.register_custom_ops_library(self.library)
        return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])

    def run(self, code: str) -> str:
        """What `code` prints, with that release's `ctr_infer` imported."""
        # -S skips the hook by which an editable install would put our package before theirs.
        command = [sys.executable, "-S", "-c", f"import ctr_infer\n{code}"]
        path = os.pathsep.join([str(self.folder), *sys.path])
        environment = os.environ | {"PYTHONPATH": path}
        return subprocess.check_output(command, cwd=self.folder, env=environment, text=True)
