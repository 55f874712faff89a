"""An exported model's folder, opened and checked."""

from pathlib import Path

from ctr_infer.encoding import Encoding
from ctr_infer.errors import InputError
from ctr_infer.schema import Schema, Task
from ctr_infer.storage.arrays import Arrays, read_arrays
from ctr_infer.storage.held import HeldFolder
from ctr_infer.storage.manifest import BUNDLE

MODEL = "model.onnx"
ENCODED_MODEL = "encoded_model.onnx"  # takes indices, where MODEL takes raw ids
EXTERNAL_DATA = ".data"  # after the name of a graph that is too large to hold its weights
TEST_VECTORS = "test_vectors"
FINGERPRINTS = "trained_on.json"  # by which ctr-eval knows the training rows again
ITEM_MODEL = "item_model.onnx"
ITEM_TEST_VECTORS = "item_test_vectors"


class Bundle:
    """An exported model, with its `manifest`, `schema`, `input_names` and `model_path`.

    Raises `InputError`, naming the file, unless the folder is exactly as it was exported.
    """

    def __init__(self, folder: str | Path | HeldFolder) -> None:
        BUNDLE.load(folder, self._load)

    def _load(self, held: HeldFolder) -> None:
        self.folder, self.manifest, self.checksum = held.origin, held.manifest, held.checksum
        self.task = Task(self.manifest["task"])
        self.outputs: tuple[str, ...] = tuple(self.manifest["outputs"])
        self.output = self.outputs[0]
        self.model_path = self.folder / MODEL
        self.schema = Schema.from_dict(self.manifest["schema"])
        self.encoding = Encoding.load(held, self.schema)
        self.takes_raw_ids = "encoded_inputs" in self.manifest
        # The graph that takes what `encoding` makes, and its inputs, history_length among them.
        self.encoded_path = self.folder / (ENCODED_MODEL if self.takes_raw_ids else MODEL)
        names = self.manifest["encoded_inputs" if self.takes_raw_ids else "inputs"]
        self.input_names: tuple[str, ...] = tuple(names)
        self.inputs = tuple(each for each in self.schema.inputs() if each.name in self.input_names)

    @property
    def fused(self) -> bool:
        """Whether the graph has nodes that our kernel library can run."""
        return bool(self.manifest["operators"])

    @property
    def repeats(self) -> bool:
        """Whether the users of the training log came back to items that they already had."""
        return self.schema.repeats

    def require(self, task: Task) -> None:
        if self.task != task:
            instead = (
                "Ranker or ctr-score" if self.task == Task.RANKING else "Retriever or ctr-retrieve"
            )
            raise InputError(
                f"{self.folder} holds {self.manifest['model']}, a {self.task} model; use {instead}"
            )

    def test_vectors(self, held: HeldFolder | None = None) -> dict[str, Arrays]:
        """Synthetic cases by name: model.onnx's inputs, and under `outputs` what PyTorch gave."""
        return BUNDLE.load(held or self.folder, self._test_vectors)

    def _test_vectors(self, held: HeldFolder) -> dict[str, Arrays]:
        if held.checksum != self.checksum:
            raise InputError(f"{self.folder} has been replaced since it was opened; open it again")
        names = [name for name in held.files if name.startswith(f"{TEST_VECTORS}/")]
        return {Path(name).stem: read_arrays(held / name) for name in names}
