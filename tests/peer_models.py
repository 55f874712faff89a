"""Small models of torch-rechub and DeepCTR-Torch, and their own scores for a request."""

import sys
from types import SimpleNamespace

import numpy as np
import torch
from torch_rechub.basic.features import DenseFeature, SequenceFeature, SparseFeature
from torch_rechub.models import ranking

# Or importing DeepCTR-Torch would ask the internet for its latest version.
sys.modules["deepctr_torch.utils"] = SimpleNamespace(check_version=lambda version: None)

from deepctr_torch import models  # noqa: E402
from deepctr_torch.inputs import DenseFeat, SparseFeat, VarLenSparseFeat  # noqa: E402

SIZES = {"user_id": 9, "item_id": 40, "cate_id": 6, "tags": 12, "slot": 4}
STEPS, TAGS = 8, 70
FIELDS = ("item_id", "cate_id")


def shaken(model):
    """With weights and running statistics that move its scores, as training's would."""
    torch.manual_seed(0)
    for name, each in model.state_dict().items():
        if "running_var" in name:
            each.uniform_(0.2, 1)
        elif each.is_floating_point():
            each.normal_(
                0, 0.5 if "embed" in name or each.dim() < 2 else 1.5 * each.shape[1] ** -0.5
            )
    for each in model.modules():
        if isinstance(each, torch.nn.BatchNorm1d):
            each.weight.data.uniform_(0.5, 1)
        if getattr(each, "padding_idx", None) is not None:
            each.weight.data[each.padding_idx] = 0
    return model


def rechub(name, *, padding_idx=0, profile=(), more_targets=(), attention=None, shared=True):
    def history(prefix):
        return [
            SequenceFeature(
                prefix + x, SIZES[x], 5, "concat", x if shared else None, padding_idx=padding_idx
            )
            for x in FIELDS
        ]

    targets = [SparseFeature(x, SIZES[x], 5, padding_idx=padding_idx) for x in FIELDS]
    targets += [SparseFeature(x, SIZES[x], 5) for x in more_targets]
    features = {
        "age": DenseFeature("age"),
        "taste": DenseFeature("taste", 3),
        "tags": SequenceFeature("tags", SIZES["tags"], 5, "mean", padding_idx=padding_idx),
    }
    profile = [*map(features.get, profile), SparseFeature("user_id", SIZES["user_id"], 5)]
    head = {"dims": [20, 7], "dropout": 0.5}
    if name == "din":
        return shaken(ranking.DIN(profile, history("hist_"), targets, head, attention or {}))
    return shaken(ranking.DIEN(profile, history("hist_"), history("neg_"), targets, head))


def deepctr(name, *, combiner=None, **options):
    """Its history has the fields in another order than its targets, and its ids have groups."""
    widths = {"item_id": 6, "cate_id": 3}
    columns = [
        SparseFeat("user_id", SIZES["user_id"], 4, group_name="others"),
        DenseFeat("age"),
        *(SparseFeat(x, SIZES[x], widths[x]) for x in FIELDS),
        SparseFeat("slot", SIZES["slot"], 2, group_name="others"),
        DenseFeat("taste", 3),
    ]
    for prefix in ("hist_", "neg_hist_")[: 1 + options.get("use_negsampling", False)]:
        for x in reversed(FIELDS):
            field = SparseFeat(prefix + x, SIZES[x], widths[x], embedding_name=x)
            columns.append(VarLenSparseFeat(field, STEPS, length_name="seq_length"))
    if combiner:
        columns.append(VarLenSparseFeat(SparseFeat("tags", SIZES["tags"], 4), TAGS, combiner))
    make = {"din": models.DIN, "dien": models.DIEN}[name]
    return shaken(make(columns, list(FIELDS), dnn_hidden_units=(20, 7), **options))


def two_histories():
    """`hist_item_id` and `buys`, of one target."""
    lists = [
        SequenceFeature(x, 40, 5, "concat", "item_id", padding_idx=0)
        for x in ("hist_item_id", "buys")
    ]
    targets = [SparseFeature("item_id", 40, 5, padding_idx=0)] * 2
    return shaken(ranking.DIEN([SparseFeature("user_id", 9, 5)], lists, lists, targets, {}))


def with_lists(**lengths):
    """DeepCTR-Torch's DIN, with these lists and their `length_name`s."""
    lists = [VarLenSparseFeat(SparseFeat(x, 40, 4), 3, length_name=n) for x, n in lengths.items()]
    return models.DIN([SparseFeat("item_id", 40, 4), *lists], ["item_id"])


def requests(bundle):
    """With every length of history, and whatever else the bundle takes. No id is padding."""
    rng = np.random.default_rng(5)

    def values(name, count):
        if name in ("age", "taste"):
            return rng.normal(size=(count, 3) if name == "taste" else count).tolist()
        if name == "tags":
            return [rng.integers(1, SIZES[name], rng.choice([1, 4, TAGS])).tolist()] * count
        return rng.integers(1, SIZES[name], count).tolist()

    for steps in range(STEPS + 1):
        request = {"user": {}, "history": {}, "candidates": {}}
        for each in bundle.inputs:
            name = each.column.name
            if each.group == "user":
                request["user"][name] = values(name, 1)[0]
            elif each.group == "history":
                request["history"][name] = values(name, steps)
            else:
                request["candidates"][name] = values(name, 20)
        yield request


@torch.no_grad()
def own_scores(model, request):
    """Its rows end with one that has a history, without which DeepCTR-Torch's DIEN fails."""
    count, past = len(request["candidates"]["item_id"]), request["history"]
    rows = {name: [each] * count for name, each in request["user"].items()} | request["candidates"]
    rows["seq_length"] = [len(past["item_id"])] * count + [1]
    for name, ids in past.items():
        for prefix in "hist_", "neg_", "neg_hist_":
            rows[prefix + name] = [ids + [0] * (STEPS - len(ids))] * count
    if "tags" in rows:
        rows["tags"] = [each + [0] * (TAGS - len(each)) for each in rows["tags"]]
    rows = {name: np.array([*each, each[-1]][: count + 1]) for name, each in rows.items()}
    if hasattr(model, "feature_index"):
        return model.predict(rows)[:count, 0]
    scores = model.eval()({name: torch.tensor(each) for name, each in rows.items()})
    return (scores[0] if isinstance(scores, tuple) else scores).numpy()[:count]
