"""The graph of every choice of every setting, on every kind of column, against PyTorch."""

from dataclasses import replace
from typing import get_args, get_type_hints

import numpy as np
import onnx
import onnx_ir as ir
import pytest
import torch
from variety import SCHEMA

from ctr_infer.export.graph import fused_operators, to_onnx
from ctr_infer.export.passes.portable import make_portable
from ctr_infer.export.verify.cases import synthetic_cases
from ctr_infer.export.verify.compare import with_scores
from ctr_infer.models import MODELS
from ctr_infer.runtime.session import open_session
from ctr_infer.schema import Label, Layout

# An export takes seconds, so each makes many choices. tests/runtimes exports every model as it is.
CHOICES = [
    "base activation=prelu pooling=sum tasks=esmm",
    "din",
    "din softmax=true counts=false retrieval_dim=0 tasks=mmoe",
    "dsin",
    "dien",
    "dien cell=augru-authors attention=mlp auxiliary=net pooling=sum user_id=true",
    "dien cell=agru auxiliary=inner hidden_size=7 activation=prelu",
    "dien cell=aigru auxiliary=none clock=true",
    "dien cell=gru calibrate=false",
    "dien search=4",
    "pnn product=outer numbers=quantile history=false user_id=false",
    "pnn product=both numbers=bins history=false clock=true",
    "dcn cross=matrix history=false counts=false tasks=mmoe",
    "autoint mlp=false layers=1 history=false calibrate=false",
    "fibinet bilinear=all history=false tasks=esmm",
    "fibinet bilinear=pair history=false",
    "youtube-dnn item_table=separate residual=false user_id=true counts=false",
    "sdm user_attention=false long_term=false side_fields=false",
]
TWO_LABELS = replace(SCHEMA, layout=Layout.IMPRESSIONS, labels=(Label("a", "a"), Label("b", "b")))


def parse(line):
    name, *pairs = line.split()
    settings = {"embedding_dim": 4} | dict(pair.split("=") for pair in pairs)
    return MODELS[name], MODELS[name].Settings.parse(settings)


def listed_settings(settings):
    """Each one's choices. Models that inherit a setting share it, and the code that obeys it."""
    for name, kind in get_type_hints(settings).items():
        owner = next(each for each in reversed(settings.__mro__) if hasattr(each, name))
        yield owner, name, (False, True) if kind is bool else get_args(kind)


def test_every_choice_of_every_setting_is_exported():
    missing = {
        (owner, name, choice)
        for model in MODELS.values()
        for owner, name, choices in listed_settings(model.Settings)
        for choice in choices
    }
    for model, settings in map(parse, [*MODELS, *CHOICES]):
        for owner, name, _ in listed_settings(model.Settings):
            missing.discard((owner, name, getattr(settings, name)))
    assert not missing


@pytest.mark.parametrize("line", CHOICES)
def test_the_graph_gives_pytorchs_scores_fused_unfused_and_inlined(line):
    torch.manual_seed(0)
    kind, settings = parse(line)
    model = kind(TWO_LABELS if "tasks=" in line else SCHEMA, settings)
    for parameter in model.parameters():
        parameter.data.normal_(0, 0.2)  # so that every input moves the score
    exported = to_onnx(model)
    assert model.training
    proto = ir.to_proto(exported)
    assert [each.name for each in proto.functions] == fused_operators(exported)
    make_portable(exported)
    portable = ir.to_proto(exported)
    assert not portable.functions
    assert {node.domain for node in portable.graph.node} == {""}

    cases = with_scores(model, synthetic_cases(model.inputs, 30))
    for graph, fused in (proto, True), (proto, False), (portable, False):
        onnx.checker.check_model(graph, full_check=True)
        session = open_session(graph.SerializeToString(), threads=1, fused=fused)
        for name, case in cases.items():
            scores = session.run(None, {k: v for k, v in case.items() if k not in model.outputs})
            expected = [case[output] for output in model.outputs]
            np.testing.assert_allclose(scores, expected, rtol=0, atol=1e-5, err_msg=name)
