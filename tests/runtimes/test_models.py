"""Every model, from a file to a verified bundle, and that bundle on every runtime."""

import functools
from unittest.mock import patch

import numpy as np
import onnx
import pyarrow as pa
import pytest
import torch
from peer_models import deepctr, rechub
from variety import TABLE_MODELS

from ctr_infer import (
    Bundle,
    DataOptions,
    Ranker,
    TrainingOptions,
    export_run,
    import_model,
    load_run,
    train,
    train_and_export,
)
from ctr_infer.columns import codec_of
from ctr_infer.export.verify.compare import with_scores
from ctr_infer.layers.batch import Batch
from ctr_infer.models import MODELS
from ctr_infer.ops.registry import OPERATORS
from ctr_infer.runtime.random_inputs import random_inputs
from ctr_infer.runtime.request import ARGUMENT

COLUMNS = {
    "click": lambda user, item, rng: int(rng.random() < 0.2 + 0.5 * (item % 2)),
    "user_id": lambda user, item, rng: user,
    "item_id": lambda user, item, rng: item,
    "tags": lambda user, item, rng: f"t{item % 3}|u{item % 4}",
    "price": lambda user, item, rng: "" if item % 7 == 0 else item / 4,
    "size": lambda user, item, rng: item % 2 + rng.normal(),
    "picture": lambda user, item, rng: f"{item / 8}|{item % 2 - 0.5}|{item % 5 / 4}",
    "topics": lambda user, item, rng: f"a{user % 5}:{rng.random():.2f}|b{item % 3}:0.5",
    "tab": lambda user, item, rng: rng.choice([-1, 2, 700]),
    "timestamp": lambda user, item, rng: 1_700_000_000 + rng.integers(10**6),
}
EVERY_KIND = ["user_id", "tags", "price", "timestamp"]
RARER_KINDS = ["picture", "topics", "tab", "bought"]  # the last is a further history

# The fields are a shared layer and slow to export, so other data is spread among the models.
OTHER_DATA = {
    "youtube-ranker": ["item_id", *EVERY_KIND, *RARER_KINDS],  # with a history
    "wide-deep": ["user_id", "item_id"],  # no number
    "lr": ["item_id"],  # one field
    "nfm": ["price", "size"],  # only numbers
}
SETTINGS = {
    "pnn": {"product": "both", "numbers": "bins"},
    "autoint": {"mlp": True, "layers": 1},
    "wide-deep": {"history": False},
}
UNKNOWN = {"category": ("new", 1), "list": (["new"], [1]), "number": (None, np.nan)}
UNKNOWN |= {"time": (None, -(2**63)), "history": UNKNOWN["list"], "vector": (None, [np.nan] * 3)}
UNKNOWN["weighted"] = ({"new": 2}, [[1.0, 2.0]])

# What the CUDA provider prefers to work out on the CPU.
OF_SHAPES = {"Add", "Concat", "Div", "Max", "Min", "Mul", "Reshape", "Squeeze", "Sub", "Unsqueeze"}
# The stand-in has no convolution to offer, so these two stop at their first.
CONVOLVING = {"ccpm", "fgcnn"}


def train_on_a_table(model, folder):
    names, rng = ["click", *OTHER_DATA.get(model, EVERY_KIND)], np.random.default_rng(0)
    users = None
    if "bought" in names:
        names.remove("bought")
        users = pa.table({"user_id": range(18), "bought": rng.integers(18, size=(18, 3)).tolist()})
    pairs = rng.integers(18, size=(400, 2))
    rows = [names, *([COLUMNS[name](*pair, rng) for name in names] for pair in pairs)]
    (folder / "rows.csv").write_text("".join(",".join(map(str, row)) + "\n" for row in rows))
    epochs = {"epochs": 12, "patience": 12} if model == "ccpm" else {"epochs": 4}  # a slow starter
    with patch("ctr_infer.training.report.draw_training", lambda plot, *_: plot.touch()):
        return train(
            model,
            folder / "run",
            DataOptions(folder / "rows.csv", users=users, max_history=5),
            settings={"clock": True} | SETTINGS.get(model, {}),
            options=TrainingOptions(**epochs, batch_size=32, learning_rate=0.02, threads=1),
        )


@pytest.fixture(scope="module")
def exported(run_of, bundle_of, shared):
    """`exported(model)` is a run and its bundle, which the workers share."""

    def make(model, folder):
        folder.mkdir()
        export_run(train_on_a_table(model, folder), folder / "bundle")

    @functools.cache
    def exported(model):
        if model not in TABLE_MODELS:
            return run_of(model), bundle_of(model)
        folder = shared(f"table-{model}", functools.partial(make, model))
        return load_run(folder / "run"), Bundle(folder / "bundle")

    return exported


@pytest.fixture(scope="module")
def searching(small_log, shared):
    """A bundle of DIEN with `search`."""
    data = DataOptions(small_log, max_history=20)
    options = TrainingOptions(epochs=1, threads=1, refit=False)
    settings = {"search": 4, "retrieval_dim": 0, "counts": False}
    make = functools.partial(
        train_and_export, "dien", data=data, settings=settings, options=options
    )
    return Bundle(shared("dien-search", make))


@pytest.fixture(scope="module")
def other_diens(stored_bundle, tmp_path_factory):
    """By the file that it is trained on. That of impressions gives it the user's rates."""
    options, out = (
        TrainingOptions(epochs=1, threads=1, refit=False),
        tmp_path_factory.mktemp("dien"),
    )
    files = stored_bundle("dien").parents[1] / "data"
    return {
        name: train_and_export("dien", out / name, DataOptions(files / name), options=options)
        for name in ("samples.csv", "impressions.csv")
    }


@pytest.fixture(scope="module")
def imported(tmp_path_factory):
    """`imported(portable=...)` has a bundle from each peer."""
    models = {"rechub": rechub("dien", profile=["tags"]), "deepctr": deepctr("din", combiner="max")}

    @functools.cache
    def imported(portable):
        folder = tmp_path_factory.mktemp("imported")
        return {x: import_model(models[x], folder / x, portable=portable) for x in models}

    return imported


@pytest.fixture(scope="module")
def again(exported, export_again, tmp_path_factory):
    """`again(model, **options)` is another export, from the graph that is already traced."""

    @functools.cache
    def again(model, **options):
        return export_again(*exported(model), tmp_path_factory.mktemp(model) / "again", **options)

    return again


@pytest.mark.parametrize("model", TABLE_MODELS)
def test_it_trains_exports_and_scores_a_row_of_which_nothing_is_known(model, exported):
    run, bundle = exported(model)
    past_labels = {"click"} if model == "youtube-ranker" else set()
    columns = {*OTHER_DATA.get(model, EVERY_KIND), *past_labels}
    assert {each.column.name for each in run.model.inputs} == columns
    assert bundle.manifest["export_error"]["unfused"] <= 1e-5
    assert bundle.test_vectors()["request"]["score"].std() > 1e-3
    assert ("history_length" in bundle.input_names) == (model == "youtube-ranker")

    request, inputs = {argument: {} for argument in ARGUMENT.values()}, {"history_length": [1]}
    for each in run.model.inputs:
        raw, encoded = UNKNOWN[each.column.kind]
        if each.group in ("history", "candidate"):
            raw, encoded = [raw], [encoded]
        request[ARGUMENT[each.group]][each.column.name], inputs[each.name] = raw, [encoded]
    with torch.no_grad():
        expected = run.model.score(Batch.from_inputs(inputs))[0]
    scores = Ranker(bundle.folder).score(**request)
    np.testing.assert_allclose(scores, expected, rtol=1e-5, atol=1e-5, equal_nan=False)


def documented(page, runtime):
    """What the table of runtimes, whose one row is for all models, says of each model."""
    table = page[page.index("| Model |") :].split("\n\n")[0]
    header, _, row = ([each.strip() for each in line.split("|")] for line in table.splitlines())
    return dict.fromkeys(MODELS, row[header.index(runtime)])


def assert_replays(client, bundles):
    assert {bundle.manifest["tolerance"] for bundle in bundles} == {1e-5}
    process = client.replay(*(bundle.folder for bundle in bundles))
    vectors = [path for bundle in bundles for path in bundle.folder.glob("*test_vectors/*")]
    assert [path for path in vectors if process.verdicts.get(path) != "ok"] == [], process.stderr
    assert process.returncode == 0


def test_every_model_gives_its_test_vectors_as_the_docs_say(client, exported, again, page):
    bundles = {name: exported(name)[1] for name in MODELS}
    if client.runtime == "OpenVINO":
        bundles = {name: again(name, portable=True) for name in MODELS}
    assert_replays(client, bundles.values())
    has_kernels = client.runtime not in ("Node", "OpenVINO")
    assert documented(page, client.runtime) == {
        name: "fused" if has_kernels and bundle.fused else "yes" for name, bundle in bundles.items()
    }


@pytest.mark.parametrize("runtime", ["oldest", "node"])
def test_search_runs_in_standard_operators(runtime, client_of, searching):
    assert_replays(client_of(runtime), [searching])


def test_imported_models(client, imported):
    assert_replays(client, imported(portable=client.runtime == "OpenVINO").values())


def unexpected(name, faults):
    return [each for each in faults if each and not (name in CONVOLVING and "Conv node" in each)]


def test_the_cuda_provider_keeps_every_model_on_the_gpu_takes_every_shape_and_captures_it(
    placed, exported, searching, other_diens, imported
):
    """On a stand-in CUDA runtime, whose kernels compute nothing."""
    bundles = {name: exported(name)[1] for name in MODELS} | {"search": searching}
    bundles |= other_diens | imported(portable=False)
    reports = placed({name: bundle.folder for name, bundle in bundles.items()})
    for name, report in reports.items():
        assert unexpected(name, report["faults"].values()) == [], name
        assert not {"MemcpyToHost", "If", "Loop", "Scan"} & {*report["gpu"]}, name
        unreached = {"DenseRelu"} if name in CONVOLVING else set()
        on_gpu = OPERATORS.keys() & report["gpu"] | unreached
        assert on_gpu == {*bundles[name].manifest["operators"]}, name
        assert report["nodes"] <= 2 * report["nodes_without_gpu"], name
        assert {*report["cpu"]} <= OF_SHAPES, name
        assert "MemcpyFromHost" not in report["gpu"], name
        assert unexpected(name, [report["not_captured"]]) == [], name


def test_the_cuda_provider_runs_every_bundle_of_format_1_and_its_empty_history_from_ranker(
    placed, stored_bundle
):
    folders = stored_bundle("dien").parents[1].glob("*/plain")
    forms = {form: stored_bundle("dien", form) for form in ("int8", "int16")}
    reports = placed({each.parent.name: each for each in folders} | forms)
    assert list(reports["sdm"]["faults"]) == ["no-history"]
    for name, report in reports.items():
        assert unexpected(name, report["faults_in_ranker"].values()) == [], name


def test_raw_ids_and_rounded_tables(client, again):
    form = {"portable" if client.runtime == "OpenVINO" else "raw_ids": True}
    precisions = {"youtube-ranker": "int8", "dien": "fp16"}
    assert_replays(client, [again(m, embedding_precision=p, **form) for m, p in precisions.items()])


def test_openvino_takes_empty_lists_no_users_and_a_length_with_no_steps(
    client_of, exported, again, write_bundle
):
    model, rng = exported("youtube-ranker")[0].model, np.random.default_rng(0)
    usual, no_steps = (random_inputs(model.inputs, 2, 3, steps, rng) for steps in (4, 0))
    lists = [each for each in model.inputs if each.column.kind.is_list]

    def emptied(each):
        return usual[each.name].take([], axis=-len(codec_of(each.column).shape(0)))

    cases = {
        "empty-lists": usual | {each.name: emptied(each) for each in lists},
        "no-users": random_inputs(model.inputs, 0, 3, 4, rng),
        "no-steps": no_steps | {"history_length": np.array([1, 5])},
    }
    graph = onnx.load(again("youtube-ranker", portable=True).model_path)
    process = client_of("openvino").replay(write_bundle(graph, with_scores(model, cases)))
    assert list(process.verdicts.values()) == ["ok"] * 3, process.stdout + process.stderr
