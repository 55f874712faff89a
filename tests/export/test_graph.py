"""Every sequence variant's graph, on every kind of column, against PyTorch."""

import numpy as np
import onnx
import onnx_ir as ir
import pytest
from variety import SEQUENCE_MODELS, VARIANTS, make

from ctr_infer.export.graph import fused_operators, to_onnx
from ctr_infer.export.passes.portable import make_portable
from ctr_infer.export.verify.cases import synthetic_cases
from ctr_infer.export.verify.compare import with_scores
from ctr_infer.runtime.session import open_session


@pytest.mark.parametrize(
    "variant", [key for key in VARIANTS if VARIANTS[key][0] in SEQUENCE_MODELS]
)
def test_the_graph_gives_pytorchs_scores_fused_unfused_and_inlined(variant):
    model = make(variant)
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
            (scores,) = session.run(None, {k: v for k, v in case.items() if k != "score"})
            np.testing.assert_allclose(scores, case["score"], rtol=0, atol=1e-5, err_msg=name)
