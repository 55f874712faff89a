"""The server takes a further history wherever `Ranker` does."""

import numpy as np
import pandas as pd

from ctr_infer import DataOptions, Ranker, train_and_export


def test_a_further_history_may_be_beside_a_main_one_of_another_length(serving, tmp_path):
    rng, count = np.random.default_rng(0), 300
    rows = {
        "label": rng.integers(2, size=count),
        "item": rng.integers(30, size=count),
        "hist_item": [rng.integers(30, size=rng.integers(4, 9)) for _ in range(count)],
        "purchases": [rng.integers(30, size=rng.integers(1, 4)) for _ in range(count)],
    }
    bundle = train_and_export("fm", tmp_path / "fm", DataOptions(pd.DataFrame(rows)))
    main, further, asked = {"item": [3, 4, 5]}, {"purchases": [8, 12]}, {"item": [8, 9]}
    expected = Ranker(bundle.folder).score(user=further, history=main, candidates=asked).tolist()

    with serving(bundle.folder) as server:

        def answer(**request):
            return server.ask("/score", {"history": main, "candidates": asked} | request).json

        assert answer(history=main | further)["scores"] == expected
        assert answer(user=further)["scores"] == answer(context=further)["scores"] == expected
        assert answer(history=main | {"purchases": [1]})["scores"] != expected
        many = answer(user={"purchases": [1] * 100}, candidates={"item": [1] * 40_001})
        assert "at most 4,000,000 users x candidates x steps" in many["error"]
        described = server.ask("/openapi.json").json["components"]["schemas"]["ScoreRequest"]
        assert described["required"] == ["history", "candidates"]
