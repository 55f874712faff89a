"""What --label says, from the flag to the stored rows and a history log."""

import numpy as np
import pytest

from ctr_infer.data import DataOptions, load_dataset, read_for_scoring
from ctr_infer.errors import InputError

COUNT = 300
NOISE = np.random.default_rng(0).integers(1000, size=(4, COUNT)).tolist()
EVENT = [["impression", "Click", "buy", ""][n % 4] for n in NOISE[2]]
RATING = [[1, 2.5, 4, 5, ""][n % 5] for n in NOISE[3]]
LOG = [
    ["user_id", "item_id", "w", "Event Type", "rating", "a=b:c"],
    *([NOISE[0][i] % 9, NOISE[1][i] % 30, i, EVENT[i], RATING[i], i % 2] for i in range(COUNT)),
]
CLICKED = [each in ("Click", "buy") for each in EVENT]
LIKED = [each in (4, 5) for each in RATING]


def stored(dataset, fact):
    facts = dataset._store.facts
    return facts[fact][facts["weight"].argsort()].tolist()


@pytest.mark.parametrize(
    ("spec", "name", "expected"),
    [
        ("event_type=click|buy", "Event Type", CLICKED),
        ("bought: event_type == BUY", "bought", [each == "buy" for each in EVENT]),
        ("rating>=4", "rating", LIKED),
        ("rating=4.0|5", "rating", LIKED),
        ("poor:rating<4", "poor", [each in (1, 2.5) for each in RATING]),
        ("a=b:c", "a=b:c", [i % 2 == 1 for i in range(COUNT)]),
    ],
)
def test_a_spec_chooses_the_positives_and_the_schema_file_keeps_it(load, spec, name, expected):
    dataset = load(LOG, label=spec, weight="w")
    assert (dataset.schema.outputs, stored(dataset, "label")) == ({name: "score"}, expected)
    assert load(LOG, schema=dataset.schema_toml()).schema == dataset.schema


def test_each_of_several_labels_is_stored_and_none_describes_its_own_row(load, tmp_path):
    dataset = load(LOG, label=["click:event_type=click|buy", "like:rating>=4"], weight="w")
    assert dataset.schema.outputs == {"click": "score", "like": "score.like"}
    for each in (dataset, dataset.refit(tmp_path), load(LOG, schema=dataset.schema_toml())):
        assert (stored(each, "label"), stored(each, "label.like")) == (CLICKED, LIKED)
    assert "The negatives of 'click:Event Type=click|buy' have 'impression'." in dataset.notes
    groups = {x.group for x in dataset.schema.inputs() if x.column.name in ("Event Type", "rating")}
    assert groups <= {"history"}


@pytest.mark.parametrize(
    ("label", "message"),
    [
        ("event_type=click|by", "No row .* has 'by' in 'Event Type'. Its other rows have .*'buy'"),
        ("rating>=four", "--label cannot take 'rating>=four'"),
        ("rating=", "--label cannot take"),
        ("good:stars>=4", "no column 'stars'"),
        ("event_type>=4", "column 'Event Type'.* is not a number"),
        ("event_type", "column 'Event Type'.* is not a label.*'Event Type=yes'"),
        (["rating>=4", "rating>=5"], "Two labels are called 'rating'"),
        ("w", "--weight and --label name the same column"),
    ],
)
def test_a_mistake_in_a_spec_is_named(load, label, message):
    with pytest.raises(InputError, match=message):
        load(LOG, label=label, weight="w")


def test_a_later_log_and_a_history_log_are_read_by_the_same_spec(load, write, tmp_path, decode):
    encoding = load(LOG, label="event_type=click|buy", weight="w").encoding
    later = load_dataset(DataOptions(write(LOG)), tmp_path, seed=0, earlier=encoding)
    assert stored(later, "label") == CLICKED
    options = DataOptions(write(LOG), label="event_type=buy")
    with pytest.raises(InputError, match=r"has --label 'Event Type=click\|buy', not"):
        load_dataset(options, tmp_path, seed=0, earlier=encoding)

    history = write("user_id,item_id,event_type\n1,3,impression\n1,4,buy\n1,5,\n", "past.csv")
    names = ["candidate.item_id", "history.item_id"]
    scored = write("user_id,item_id\n1,7\n")
    ((inputs, _),) = read_for_scoring(scored, encoding, names, tmp_path, history=history).batches(9)
    assert decode(encoding, inputs)[0]["history.item_id"] == ["4"]
