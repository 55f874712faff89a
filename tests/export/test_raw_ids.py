"""A graph that takes strings gives `Ranker`'s scores, with no help from our Python."""

import numpy as np
import onnx
import onnxruntime
import pytest

from ctr_infer import InputError, Ranker, Retriever, export_run, ort_library, score_file
from ctr_infer.export.passes import raw_ids
from ctr_infer.export.verify.compare import VerificationError

NOON = 1_700_000_000
ODD = 'say "ça\\" }\n'
REQUEST = {
    "user": {
        "user": "é3",
        "age": 31.0,
        "tastes": ["é2", "new"],
        "bought": ["é4", "é55", "0"],
        "interests": {"é2": 0.5, "new": 2, "é3": -1},
    },
    "context": {"time": NOON, "the page": "True", "query": [0.5, -2]},
    "history": {
        "item": ["é5", "é55", "new"],
        "rating": [1, 5, np.nan],
        "action": ["é2", "", "x"],
        "moods": [{"é2": 3}, {"": 0}, {"é3": 1}],
    },
    # Trained, only in the catalogue, and neither.
    "candidates": {
        "item": ["é9", "é52", "new"],
        "discount": [0.5, np.nan, 2],
        ODD: [["é2", "1.0"], ["", ""], ["", "é2"]],
    },
}


def history(items):
    steps = range(len(items))
    actions, moods = [("é2", "True")[n % 2] for n in steps], [{"é3": n} for n in steps]
    return {"item": items, "rating": list(steps), "action": actions, "moods": moods}


def plain_output(bundle, request, library=True):
    """What a service in another language does: each value goes in as it is."""
    options = onnxruntime.SessionOptions()
    if library:
        options.register_custom_ops_library(ort_library())
    path = bundle.folder / "model.onnx"
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    given = {f"{g.rstrip('s')}.{key}": each for g in request for key, each in request[g].items()}
    given["history_length"] = max(map(len, request.get("history", {}).values()), default=0)
    if "user.interests" in given:  # a weighted list goes in as two
        weights, moods = given["user.interests"], given["history.moods"]
        given["user.interests"], given["weights.user.interests"] = [*weights], [*weights.values()]
        given["history.moods"] = np.reshape([[*each] for each in moods], (-1, 1))
        given["weights.history.moods"] = np.reshape([[*each.values()] for each in moods], (-1, 1))
    types = {"tensor(string)": object, "tensor(float)": np.float32, "tensor(int64)": np.int64}
    inputs = {e.name: np.array([given[e.name]], types[e.type]) for e in session.get_inputs()}
    return session.run(None, inputs)[0][0]


def changed(group, **values):
    return REQUEST | {group: REQUEST[group] | values}


@pytest.fixture(scope="module")
def ranker(raw_log):
    return Ranker(raw_log.folder)


@pytest.mark.parametrize(
    "asked",
    [
        pytest.param(REQUEST, id="usual"),
        pytest.param(changed("history", **history([])), id="no history"),
        pytest.param(changed("history", **history([f"é{n}" for n in range(2, 22)])), id="long"),
        pytest.param(changed("history", **history(["0", "é4", "0", "é7"] * 4)), id="padded"),
        pytest.param(changed("history", **history(["0", "0"])), id="only padding"),
        pytest.param(changed("user", user="", age=-1, tastes=[]), id="missing"),
        pytest.param(changed("user", interests={}, bought=[]), id="empty"),
        pytest.param(
            changed("user", bought=[f"é{n}" for n in range(9)] + ["0", ""]), id="many bought"
        ),
        pytest.param(
            changed("user", interests={f"é{n}": 40 - n for n in range(99, 0, -1)}),
            id="many interests",
        ),
        pytest.param(changed("user", age=np.inf), id="infinite"),
        pytest.param(changed("user", tastes=[""] * 9 + ["é2"] * 63 + ["é3"] * 9), id="long list"),
        pytest.param(changed("context", time=NOON * 1000 + 999), id="milliseconds"),
        pytest.param(changed("context", time=-NOON * 10**9 - 1), id="nanoseconds before 1970"),
        pytest.param(changed("candidates", item=["true", "TRUE", "1"]), id="other spellings"),
    ],
)
def test_it_scores_as_ranker_does(raw_log, ranker, asked):
    expected = ranker.score(**asked)
    assert expected.std() > 1e-4
    np.testing.assert_allclose(plain_output(raw_log, asked), expected, rtol=0, atol=1e-6)


@pytest.mark.parametrize("spelling", [" é9", "e\N{COMBINING ACUTE ACCENT}9", "tRUE"])
def test_the_spellings_that_only_ranker_forgives_are_unknown_ids(raw_log, ranker, spelling):
    asked, unknown = (changed("candidates", item=[each] * 3) for each in (spelling, "new"))
    assert np.abs(ranker.score(**asked) - ranker.score(**unknown)).max() > 1e-4
    np.testing.assert_allclose(plain_output(raw_log, asked), ranker.score(**unknown), atol=1e-6)


def test_the_kernels_still_run_and_are_still_optional(raw_log, ranker):
    assert set(raw_log.manifest["export_error"]) == {"fused", "unfused"}
    scores = plain_output(raw_log, REQUEST, library=False)
    np.testing.assert_allclose(scores, ranker.score(**REQUEST), rtol=0, atol=1e-5)


def test_items_are_given_by_id_alone_and_their_ids_are_stored_once(raw_log, ranker):
    names = [each.name for each in ranker.session.get_inputs()]
    assert names == raw_log.manifest["inputs"]
    assert set(raw_log.input_names) - set(names) == {
        f"{group}.{name}"
        for group in ("history", "candidate")
        for name in ("genres", "price.eur", "brand", "topics", "picture")
    }
    assert raw_log.model_path.read_bytes().count("é57".encode()) == 1


def test_the_test_vectors_hold_strings_and_replay(raw_log, ranker):
    vectors = raw_log.test_vectors()
    assert {"0", "", "é52"} <= set(vectors["rows"]["history.item"].ravel())
    assert vectors["long-history"]["history_length"].max() > raw_log.schema.max_history
    for inputs in vectors.values():
        expected = inputs.pop("score")
        np.testing.assert_allclose(ranker.session.run(None, inputs)[0], expected, atol=1e-5)


def test_a_tables_rows_score_alike_in_the_graph_ranker_and_a_file(raw_table, tmp_path):
    rows = {"site": ["é7", "?"], "tags": [["é4", "é5"], ["é6", ""]], "bid": [2.5, np.nan]}
    rows["when"] = [NOON, NOON + 7200]
    scores = plain_output(raw_table, {"candidates": rows})
    np.testing.assert_allclose(Ranker(raw_table.folder).score(candidates=rows), scores, atol=1e-6)
    text = f"site,tags,bid,when\né7,é4|é5,2.5,{NOON}\n?,é6,,{NOON + 7200}\n"
    (tmp_path / "rows.csv").write_text(text, encoding="utf-8")
    score_file(raw_table.folder, tmp_path / "rows.csv", tmp_path / "scores.csv")
    np.testing.assert_allclose(np.loadtxt(tmp_path / "scores.csv", skiprows=1), scores, atol=1e-6)


def test_the_user_vector_finds_what_retriever_finds(raw_towers):
    asked = {"history": {"item_id": raw_towers.encoding.catalogue.rows.ids[:30]}}
    _, expected = Retriever(raw_towers.folder).top(**asked, keep_seen=True)
    scores = np.load(raw_towers.folder / "item_vectors.npy") @ plain_output(raw_towers, asked)
    np.testing.assert_allclose(np.sort(scores)[::-1][:10], expected, atol=1e-5)


def test_a_graph_that_reads_ids_wrongly_is_an_error(run, tmp_path, monkeypatch):
    monkeypatch.setattr(raw_ids, "FIRST_ID", 1)
    with pytest.raises(VerificationError, match="from PyTorch's"):
        export_run(run, tmp_path / "bundle", raw_ids=True)


def test_more_ids_than_a_graph_can_hold_are_refused(run, tmp_path, monkeypatch):
    monkeypatch.setattr(raw_ids, "MOST_ID_BYTES", 100)
    with pytest.raises(InputError, match="leave out --raw-ids"):
        export_run(run, tmp_path / "bundle", raw_ids=True)


def test_a_small_graph_needs_no_other_file(raw_table):
    alone = onnx.load_from_string(raw_table.model_path.read_bytes())
    assert not any(each.external_data for each in alone.graph.initializer)
    assert not list(raw_table.folder.glob("*.data"))
