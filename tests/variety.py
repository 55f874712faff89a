"""A schema with every role and kind of column, and every variant of every model on it."""

import torch

from ctr_infer.models import MODELS
from ctr_infer.models.sequence.model import SequenceModel
from ctr_infer.models.tabular.model import TabularModel
from ctr_infer.schema import Column, Kind, Layout, Role, Schema

SCHEMA = Schema(
    Layout.EVENTS,
    (
        Column("user", Role.USER, Kind.CATEGORY, 9),
        Column("age", Role.USER, Kind.NUMBER, center=40, scale=10),
        Column("tastes", Role.USER, Kind.LIST, 6),
        Column("interests", Role.USER, Kind.WEIGHTED, 7, scale=2),
        Column("bought", Role.USER, Kind.HISTORY, 50, ids_of="item", length=5),
        Column("item", Role.ITEM, Kind.CATEGORY, 50),
        Column("genres", Role.ITEM, Kind.LIST, 9),
        Column("price.eur", Role.ITEM, Kind.NUMBER, center=5, scale=2),
        Column("picture", Role.ITEM, Kind.VECTOR, length=3, means=(1, 0, 2), spreads=(2, 1, 3)),
        Column("discount", Role.CANDIDATE, Kind.NUMBER, codes=(-3, 0, 7)),
        Column("rating", Role.HISTORY, Kind.NUMBER, center=3),
        Column("time", Role.CONTEXT, Kind.TIME),
        Column("the page", Role.CONTEXT, Kind.CATEGORY, 4),
    ),
    item="item",
    user="user",
    time="time",
    trend_span=10**6,
)

SEQUENCE_MODELS = [name for name, model in MODELS.items() if issubclass(model, SequenceModel)]
TABLE_MODELS = [name for name, model in MODELS.items() if issubclass(model, TabularModel)]

# Between them these use every value of every setting that changes a graph or a loss.
VARIANTS = {name: (name, {}) for name in SEQUENCE_MODELS + TABLE_MODELS} | {
    "dien-authors": (
        "dien",
        {
            "cell": "augru-authors",
            "attention": "mlp",
            "auxiliary": "net",
            "pooling": "sum",
            "user_id": True,
        },
    ),
    "dien-agru": (
        "dien",
        {"cell": "agru", "auxiliary": "inner", "hidden_size": 7, "activation": "prelu"},
    ),
    "dien-aigru": ("dien", {"cell": "aigru", "auxiliary": "none", "clock": True}),
    "dien-search": ("dien", {"search": 4}),
    "dien-gru": ("dien", {"cell": "gru"}),
    "din-softmax": ("din", {"softmax": True}),
    "wide-deep-uncrossed": ("wide-deep", {"crosses": "none", "clock": True}),
    "pnn-both": ("pnn", {"product": "both", "numbers": "bins"}),
    "dcn-matrix": ("dcn", {"cross": "matrix"}),
    "autoint-plus": ("autoint", {"mlp": True}),
    "fibinet-all": ("fibinet", {"bilinear": "all"}),
    "fibinet-pair": ("fibinet", {"bilinear": "pair"}),
}


def make(variant, schema=SCHEMA, **overrides):
    """With weights large enough that every input moves the score."""
    name, settings = VARIANTS[variant]
    narrow = {"retrieval_dim": 4} if name in SEQUENCE_MODELS else {}
    torch.manual_seed(0)
    model = MODELS[name](
        schema, MODELS[name].Settings.parse({"embedding_dim": 4} | narrow | settings | overrides)
    )
    for parameter in model.parameters():
        parameter.data.normal_(0, 0.2)
    for name, buffer in model.named_buffers():
        if name.endswith("popularity.codes"):
            buffer.random_(4000)
        elif name.startswith("correction.") and VARIANTS[variant][0] in SEQUENCE_MODELS:
            buffer.add_(0.3 * torch.randn_like(buffer))
    return model
