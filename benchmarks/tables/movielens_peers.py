"""Trains the models of DeepCTR-Torch and torch-rechub on MovieLens 100K, and keeps their AUCs.

Each has its library's default size and penalties, embeddings of 16, and Adam. The epoch and the
learning rate are chosen by validation AUC.
"""

import json
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from sklearn.metrics import roc_auc_score
from torch import Tensor, nn
from torch_rechub.basic.features import SequenceFeature, SparseFeature
from torch_rechub.models import ranking

from benchmarks.peers import import_deepctr
from benchmarks.report import RESULTS
from benchmarks.tables.movielens_data import CATEGORIES, splits

KEPT = RESULTS / "movielens-peers.json"
WIDTH, GENRES = 16, 6
BATCH, LEARNING_RATES, EPOCHS, PATIENCE = 512, (1e-3, 1e-2), 100, 2

Columns = dict[str, Tensor]
Builders = dict[str, Callable[[], nn.Module]]


def peer_results() -> dict[str, dict[str, dict[str, float]]]:
    """By library and model. Only what is not yet in KEPT is trained."""
    results = json.loads(KEPT.read_text()) if KEPT.exists() else {}
    data, sizes = _encoded()
    libraries = {"DeepCTR-Torch": _deepctr(sizes), "torch-rechub": _rechub(sizes)}
    for library, models in libraries.items():
        for name in (name for name in models if name not in results.get(library, {})):
            tries = [_fit(models[name], rate, data) for rate in LEARNING_RATES]
            results.setdefault(library, {})[name] = max(tries, key=lambda each: each["valid"])
            KEPT.parent.mkdir(parents=True, exist_ok=True)
            KEPT.write_text(json.dumps(results, indent=2))
    return results


def _encoded() -> tuple[dict[str, Columns], dict[str, int]]:
    """Indices in which 0 pads and 1 is unknown. `genre_set` is all of a film's genres as one id."""
    frames = {part: rows.assign(genre_set=rows["genres"]) for part, rows in splits().items()}
    ids = {name: frames["train"][name].unique() for name in [*CATEGORIES, "genre_set"]}
    ids["genres"] = frames["train"]["genres"].str.split("|").explode().unique()
    index = {name: {value: i for i, value in enumerate(each, 2)} for name, each in ids.items()}

    def encode(name: str, cell: str) -> int | list[int]:
        if name != "genres":
            return index[name].get(cell, 1)
        return ([index[name].get(each, 1) for each in cell.split("|")] + [0] * GENRES)[:GENRES]

    data = {
        part: {name: torch.tensor([encode(name, cell) for cell in rows[name]]) for name in ids}
        | {"label": torch.tensor(rows["label"].to_numpy(np.float32))}
        for part, rows in frames.items()
    }
    return data, {name: len(each) + 2 for name, each in ids.items()}


def _deepctr(sizes: dict[str, int]) -> Builders:
    deepctr = import_deepctr()
    sparse, models = deepctr.inputs.SparseFeat, deepctr.models
    features = [sparse(name, sizes[name], WIDTH) for name in CATEGORIES]
    features.append(
        deepctr.inputs.VarLenSparseFeat(sparse("genres", sizes["genres"], WIDTH), GENRES)
    )
    both = {"linear_feature_columns": features, "dnn_feature_columns": features}
    return {
        "lr": partial(models.WDL, features, []),
        "fm": partial(models.DeepFM, **both, dnn_hidden_units=()),
        "wide-deep": partial(models.WDL, **both),
        "deepfm": partial(models.DeepFM, **both),
        "pnn": partial(models.PNN, features),
        "nfm": partial(models.NFM, **both),
        "afm": partial(models.AFM, **both),
        "dcn": partial(models.DCN, **both),
        "xdeepfm": partial(models.xDeepFM, **both),
        "autoint": partial(models.AutoInt, **both),
        "ccpm": partial(models.CCPM, **both),
        "onn": partial(models.ONN, **both),
        "fibinet": partial(models.FiBiNET, **both),
        "plm": partial(models.MLR, features),
    }


def _rechub(sizes: dict[str, int]) -> Builders:
    def features(lists: bool = True) -> list[SparseFeature | SequenceFeature]:
        """New ones for each model, since a feature holds its embedding table."""
        plain = CATEGORIES if lists else [*CATEGORIES, "genre_set"]
        genres = [SequenceFeature("genres", sizes["genres"], WIDTH, padding_idx=0)] * lists
        return [*(SparseFeature(name, sizes[name], WIDTH) for name in plain), *genres]

    mlp = {"dims": [256, 128], "dropout": 0.2, "activation": "relu"}  # as in its examples
    return {
        "wide-deep": lambda: ranking.WideDeep(*[features()] * 2, mlp),
        "deepfm": lambda: ranking.DeepFM(*[features()] * 2, mlp),
        "afm": lambda: ranking.AFM(features(), WIDTH),
        "dcn": lambda: ranking.DCN(features(), 3, mlp),
        "autoint": lambda: ranking.AutoInt(features(), [], mlp_params=mlp),
        "fibinet": lambda: ranking.FiBiNet(features(lists=False), mlp),  # it cannot take a list
    }


def _fit(build: Callable[[], nn.Module], rate: float, data: dict[str, Columns]) -> dict[str, float]:
    torch.manual_seed(0)
    model, train = build(), data["train"]
    is_deepctr = hasattr(model, "feature_index")
    optimiser = torch.optim.Adam(model.parameters(), rate, fused=True)

    def predict(columns: Columns, rows: Tensor) -> Tensor:
        batch = {name: values[rows] for name, values in columns.items()}
        if is_deepctr:
            matrix = torch.column_stack([batch[name] for name in model.feature_index])
            return model(matrix.float()).flatten()
        return model(batch)

    @torch.no_grad()
    def auc(columns: Columns) -> float:
        model.eval()
        scores = [
            predict(columns, rows) for rows in torch.arange(len(columns["label"])).split(BATCH)
        ]
        return float(roc_auc_score(columns["label"], torch.cat(scores)))

    best = {"valid": 0.0, "epoch": 0}
    for epoch in range(1, EPOCHS + 1):
        model.train()
        for rows in torch.randperm(len(train["label"])).split(BATCH):
            # DeepCTR-Torch's own loop sums the loss, and its penalties are scaled for that.
            scores, labels = predict(train, rows).clamp(0, 1), train["label"][rows]
            loss = nn.functional.binary_cross_entropy(scores, labels, reduction="sum")
            optimiser.zero_grad()
            (loss + model.get_regularization_loss() if is_deepctr else loss).backward()
            optimiser.step()
        if (valid := auc(data["valid"])) > best["valid"]:
            best = {"valid": valid, "test": auc(data["test"]), "epoch": epoch, "rate": rate}
        elif epoch - best["epoch"] >= PATIENCE:
            break
    return best
