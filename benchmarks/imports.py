"""The peers' DIEN and DIN, trained for an epoch on amazon-beauty, against their imported bundles.

python -m benchmarks.imports [quality] [latency]
"""

import io
import sys
import warnings
from collections.abc import Iterator
from contextlib import redirect_stdout, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from sklearn.metrics import roc_auc_score
from torch import Tensor

from benchmarks import deepctr, rechub
from benchmarks.report import RESULTS, beauty_samples, print_markdown
from ctr_infer import Ranker, import_model
from ctr_infer.bench.latency import REQUESTS, largest_difference, serving, session_serving
from ctr_infer.bench.timing import Contender, alternate
from ctr_infer.data import Dataset, load_dataset
from ctr_infer.runtime.session import open_session
from ctr_infer.schema import FIRST_ID, HISTORY_LENGTH, Role
from ctr_infer.storage.arrays import Arrays

CANDIDATES, STEPS = 256, 100  # the workload *request*
FOLDER = RESULTS / "imports"


@dataclass
class Trained:
    title: str
    model: Any
    dataset: Dataset

    def __post_init__(self) -> None:
        """Our indices are the peer's integers."""
        self.is_rechub, weights = "rechub" in self.title, FOLDER / f"{self.title}.pt"
        if not weights.exists():
            self._train()
            torch.save(self.model.state_dict(), weights)
        self.model.load_state_dict(torch.load(weights))
        self.model.eval()
        bundle = import_model(self.model, FOLDER / self.title, overwrite=True)
        self.ranker = Ranker(bundle.folder, threads=1)

    def _train(self) -> None:
        if self.is_rechub:
            rows = rechub.loader(self.dataset, self.dataset.train, 256, shuffle=True)
            with rechub.no_progress_bars():
                return rechub.make_trainer(self.model).train_one_epoch(rows)
        (rows,) = self.dataset.train.batches(len(self.dataset.train))
        matrix, places = self.features(rows.inputs).numpy(), self.model.feature_index
        self.model.compile("adam", "binary_crossentropy")
        with redirect_stdout(io.StringIO()):
            columns = {name: matrix[:, slice(*place)] for name, place in places.items()}
            return self.model.fit(columns, rows.labels.ravel(), verbose=0)

    def features(self, inputs: Arrays) -> Any:
        if not self.is_rechub:
            return deepctr.features(self.model, inputs, self.dataset.schema)
        return {
            k: torch.from_numpy(v) for k, v in rechub.features(inputs, self.dataset.schema).items()
        }

    @torch.inference_mode()
    def own_scores(self, features: Any) -> Tensor:
        scores = self.model(features)
        return (scores[0] if isinstance(scores, tuple) else scores).ravel()

    def encoded(self, inputs: Arrays) -> Arrays:
        """The same requests, for the bundle's graph."""
        ours = {"user.profile": np.zeros_like(inputs[HISTORY_LENGTH]), **inputs}
        shift = {
            name: FIRST_ID * (name != HISTORY_LENGTH) for name in self.ranker.bundle.input_names
        }
        return {name: ours[name] + each for name, each in shift.items()}

    def request(self, inputs: Arrays) -> dict[str, Any]:
        """One user's, as lists."""
        columns = [each.name for each in self.dataset.schema.with_role(Role.ITEM)]
        return {
            "user": {"profile": 0} if self.is_rechub else None,
            "history": {name: inputs[f"history.{name}"][0].tolist() for name in columns},
            "candidates": {name: inputs[f"candidate.{name}"][0].tolist() for name in columns},
        }


def quality(peer: Trained) -> list[str]:
    assert peer.dataset.test
    labels, theirs, ours = [], [], []
    for rows in peer.dataset.test.batches(2048):
        labels.append(rows.labels.ravel())
        theirs.append(peer.own_scores(peer.features(rows.inputs)).numpy())
        ours.append(peer.ranker.score_encoded(peer.encoded(rows.inputs)).ravel())
    truth, *scores = map(np.concatenate, (labels, theirs, ours))
    aucs = (f"{roc_auc_score(truth, each):.6f}" for each in scores)
    return [peer.title, *aucs, f"{abs(scores[0] - scores[1]).max():.1e}"]


def own_onnx(peer: Trained, rows: list[Any]) -> Iterator[tuple[str, Contender]]:
    """The peer's graph for this one shape, from each of torch's exporters that can make one."""
    names = list(rows[0]) if peer.is_rechub else ["x"]
    for dynamo in False, True:
        path = FOLDER / f"{peer.title}-{dynamo}.onnx"
        with suppress(torch.onnx.OnnxExporterError), warnings.catch_warnings(action="ignore"):
            torch.onnx.export(
                peer.model,
                (rows[0], {})[: 2 - dynamo],
                path,
                dynamo=dynamo,
                verbose=False,
                input_names=names,
            )
            session = open_session(path, threads=1, fused=False)
            read = [each.name for each in session.get_inputs()]
            fed = [{k: (x[k] if peer.is_rechub else x).numpy() for k in read} for x in rows]
            yield f"onnx {dynamo}", session_serving(session, fed)


def latency(peer: Trained) -> list[str]:
    rng, requests = np.random.default_rng(0), []
    for _ in range(REQUESTS):
        requests.append({HISTORY_LENGTH: np.array([STEPS])})
        for column in peer.dataset.schema.with_role(Role.ITEM):
            for group, count in ("history", STEPS), ("candidate", CANDIDATES):
                requests[-1][f"{group}.{column.name}"] = rng.integers(1, column.size, (1, count))
    rows = list(map(peer.features, requests))
    contenders = {
        "pytorch": serving(peer.own_scores, rows),
        "graph": serving(peer.ranker.score_encoded, list(map(peer.encoded, requests))),
        "ranker": serving(lambda x: peer.ranker.score(**x), list(map(peer.request, requests))),
    }
    if "DIN" in peer.title:
        contenders |= own_onnx(peer, rows)
    largest_difference(contenders, 1e-5)
    times = {name: each.median_ms for name, each in alternate(contenders, 1.5).items()}
    onnx = min((times[name] for name in times if name.startswith("onnx")), default=np.inf)
    figures = times["pytorch"], onnx, times["graph"], times["ranker"]
    ratio = min(figures[:2]) / times["graph"]
    return [peer.title, *(f"{x:.2f}" if x < np.inf else "" for x in figures), f"{ratio:.1f}x"]


def main() -> None:
    torch.set_num_threads(1)
    FOLDER.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory() as folder:
        dataset = load_dataset(beauty_samples(), Path(folder), seed=0)
        torch.manual_seed(0)
        models = {
            f"torch-rechub {x.upper()}": rechub.make_model(x, dataset.schema)
            for x in ("dien", "din")
        }
        for cell in "AUGRU", "GRU":
            models[f"DeepCTR-Torch DIEN, {cell}"] = deepctr.make_model(
                "dien", dataset.schema, STEPS, cell=cell
            )
        models["DeepCTR-Torch DIN"] = deepctr.make_model("din", dataset.schema, STEPS)
        peers = [Trained(title, model, dataset) for title, model in models.items()]
        tasks = sys.argv[1:] or ["quality", "latency"]
        if "quality" in tasks:
            header = ["Model", "Its own test AUC", "The bundle's", "Largest difference"]
            print_markdown(header, map(quality, peers))
        if "latency" in tasks:
            header = ["Median ms", "PyTorch", "Its ONNX", "The bundle's graph", "Ranker", "Ratio"]
            print_markdown(header, map(latency, peers))


if __name__ == "__main__":
    main()
