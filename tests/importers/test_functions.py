"""An imported bundle gives its peer's scores, on requests that the import has not seen."""

import numpy as np
import pytest
from peer_models import STEPS, TAGS, deepctr, own_scores, rechub, requests

from ctr_infer import Ranker, import_model

EVERYTHING = {"profile": ["age", "tags", "taste"], "more_targets": ["slot"]}
PADDED = {"padded_to": {"hist_item_id": STEPS, "tags": TAGS}}
DEEP = {"dims": [9, 4], "use_softmax": True}
CASES = {
    "rechub dien": (rechub, "dien", EVERYTHING, {}, "ScoresAugru"),
    "rechub dien, unmasked": (rechub, "dien", EVERYTHING | {"padding_idx": None}, PADDED, "Gru"),
    "rechub din": (rechub, "din", {"shared": False}, {}, "LayerDiceAttention"),
    "rechub din, softmax": (
        *(rechub, "din", {"attention": DEEP}, {"padded_to": STEPS}, "DeepLayerDiceAttention"),
    ),
    "rechub din, three layers": (
        *(rechub, "din", {"attention": {"dims": [5, 4, 3], "activation": "leakyrelu"}}),
        *({}, "DenseLayerDice"),
    ),
    "deepctr GRU": (
        *(deepctr, "dien", {"att_weight_normalization": False, "att_activation": "sigmoid"}),
        *({}, "SigmoidAttention"),
    ),
    "deepctr AIGRU": (
        *(deepctr, "dien", {"gru_type": "AIGRU", "use_bn": True, "dnn_activation": "prelu"}),
        *({}, "ScoresAigru"),
    ),
    "deepctr AGRU": (
        *(
            deepctr,
            "dien",
            {"gru_type": "AGRU", "dnn_activation": "sigmoid", "att_hidden_units": [5]},
        ),
        *({"candidate_columns": ["slot", "age", "taste"]}, "PreluAttention"),
    ),
    "deepctr AUGRU": (
        *(deepctr, "dien", {"gru_type": "AUGRU", "use_negsampling": True}, {}),
        "DeepPreluAttention",
    ),
    "deepctr din": (deepctr, "din", {"combiner": "mean"}, {}, "DeepDiceAttention"),
    "deepctr din, softmax": (
        *(deepctr, "din", {"combiner": "max", "att_weight_normalization": True}),
        *({"candidate_columns": ["tags"]}, "DeepDiceAttention"),
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_a_ranker_gives_the_peers_scores_on_our_kernels(case, tmp_path):
    make, name, built, options, operator = CASES[case]
    model = make(name, **built)
    bundle = import_model(model, tmp_path / "bundle", **options)
    assert operator in bundle.manifest["operators"]
    assert all(each.training for each in model.modules())
    ranker = Ranker(bundle.folder)
    expected = np.array([own_scores(model, each) for each in requests(bundle)])
    assert expected.std(1).min() > 1e-3
    actual = [ranker.score(**each) for each in requests(bundle)]
    np.testing.assert_allclose(actual, expected, atol=1e-5, rtol=0)
