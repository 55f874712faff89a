"""A file to be scored is encoded as training rows are, row for row."""

from itertools import compress

import pytest

from ctr_infer.data import read_for_scoring
from ctr_infer.errors import InputError
from ctr_infer.schema import HISTORY_LENGTH

EPOCH = 1_700_000_000
HEADER = ["user_id", "item_id", "timestamp", "brand", "rating", "age"]
LOG = [
    [f"u{n % 4}", f"i{n % 7}", EPOCH + n * 11 % 30, f"b{n % 7 % 3}", n % 5, 20 + n % 4]
    for n in range(60)
]
ITEMS_ONLY = ["candidate.item_id", "candidate.brand", "history.item_id", "history.brand"]


@pytest.fixture
def dataset(load):
    return load([HEADER, *LOG], max_history=5)


@pytest.fixture
def score(dataset, write, decode, tmp_path):
    """The decoded rows that a model with these inputs would be given, and the notes."""

    def score(content, inputs=ITEMS_ONLY, encoding=dataset.encoding, **files):
        paths = {name: write(rows, f"scoring-{name}.csv") for name, rows in files.items()}
        path, names = write(content, "scored.csv"), [*inputs, HISTORY_LENGTH]
        rows = read_for_scoring(path, encoding, names, tmp_path / "scoring", **paths)
        batches = list(rows.batches(7))
        assert all(set(batch) == set(names) for batch, _ in batches)
        decoded = [r for x, mask in batches for r in compress(decode(encoding, x), mask.flat)]
        assert len(decoded) == len(rows)
        return decoded, "\n".join(rows.notes)

    return score


def test_a_log_scored_against_itself_gives_the_training_rows(dataset, score, rows_of):
    names = [each.name for each in dataset.schema.inputs()]
    shuffled = [[*row[::-1], "extra"] for row in [[name.upper() for name in HEADER], *LOG]]
    rows, _ = score(shuffled, names, history=[HEADER, *LOG])
    keys = ("user.user_id", "candidate.item_id", "context.timestamp")
    assert [[row[key] for key in keys] for row in rows] == [row[:3] for row in LOG]
    positives = [{name: row[name] for name in names} for row in rows_of(dataset)[::2]]
    assert sorted(map(str, rows)) == sorted(map(str, positives))


def test_rows_with_no_time_see_all_their_users_events(score):
    history = [HEADER[:3], ["u0", "i2", EPOCH + 1], ["u0", "i1", EPOCH], ["", "i3", EPOCH]]
    rows, notes = score("user_id,item_id\nu0,i5\n,i5\nu0,\nnew,i9\n", history=history)
    assert [list(row.values()) for row in rows] == [
        [["i1", "i2"], ["b1", "b2"], "i5", "b2"],
        [[], [], "i5", "b2"],
        [["i1", "i2"], ["b1", "b2"], "?", "?"],
        [[], [], "?", "?"],
    ]
    assert "candidate.item_id 50.0%" in notes
    assert "history.item_id 0.0%" in notes
    assert "Rows with no item_id: 1" in notes


@pytest.mark.parametrize("label", ["click", "is_clicked"])
def test_only_positives_of_an_impression_log_are_history(load, score, label):
    log = [[*HEADER[:3], "click"], *([*row[:3], n % 3 == 0] for n, row in enumerate(LOG))]
    history = [[*HEADER[:3], label], ["u0", "i1", EPOCH, 0], ["u0", "i2", EPOCH + 1, 1]]
    inputs = ["candidate.item_id", "history.item_id"]
    rows, _ = score("user_id,item_id\nu0,i5\n", inputs, load(log).encoding, history=history)
    assert rows[0]["history.item_id"] == ["i2"]


def test_history_may_come_from_list_columns(score):
    rows, notes = score("item_id,hist_item_id\ni1,i0|i1|i2|i3|i4|i9\ni2,i0|i1|i2|i3|i4|i9\ni3,\n")
    assert [row["candidate.item_id"] for row in rows] == ["i1", "i2", "i3"]
    assert [row["history.brand"] for row in rows] == [["b1", "b2", "b0", "b1", "?"]] * 2 + [[]]
    assert "history.item_id 20.0%" in notes


def test_dien_samples_are_scored_as_they_were_trained(load, score, rows_of):
    samples = "".join(
        f"{n % 2}\tu{n // 2}\t{n % 5}\tc{n % 5}\t{n // 2 % 3}\x024\tc{n // 2 % 3}\x02c4\n"
        for n in range(20)
    )
    dataset = load(samples, valid=samples)
    names = [each.name for each in dataset.schema.inputs()]
    rows, _ = score(samples, names, dataset.encoding)
    assert rows == [{name: row[name] for name in names} for row in rows_of(dataset, "valid")]


def test_attribute_files_describe_new_items_and_users(score):
    rows, _ = score(
        "user_id,item_id,history\nnew,i9,i8|i1\n",
        [*ITEMS_ONLY, "user.age"],
        items="item_id,brand\ni8,b2\ni9,b0\n",
        users="user_id,age\nnew,33\n",
    )
    assert list(rows[0].values()) == [33, ["?", "i1"], ["b2", "b1"], "?", "b0"]


def test_a_model_without_history_needs_only_its_columns(dataset, write, tmp_path):
    path = write("item_id\ni1\ni2\n", "one-column.csv")
    rows = read_for_scoring(path, dataset.encoding, ["candidate.item_id"], tmp_path / "scoring")
    ((batch, _),) = rows.batches(8)
    assert list(batch) == ["candidate.item_id"]
    assert list(batch["candidate.item_id"].flat) == list(
        dataset.encoding.encode("item_id", ["i1", "i2"])
    )


def test_a_file_of_no_rows_gives_no_scores(score):
    assert score("item_id,history\n")[0] == []


@pytest.mark.parametrize(
    ("content", "extra", "message"),
    [
        ("user_id,item_id\nu0,i1\n", [], "needs each row's history.*--history"),
        ("item_id,history\n1,i1\n2,i1\n", [], "knows no item_id"),
        ("sku,history\ni1,i1\n", [], "no column 'item_id'"),
        ("item_id,history\ni1,i1\n", ["context.timestamp"], "no column 'timestamp'"),
        ("item_id,history\ni1,i1\n", ["user.age"], "no column 'age'.*--users"),
        ("item_id,history\ni1,i1\n", ["history.rating"], "no column 'hist_rating'"),
    ],
)
def test_a_file_that_cannot_be_scored_is_refused(score, content, extra, message):
    with pytest.raises(InputError, match=message):
        score(content, [*ITEMS_ONLY, *extra])


def test_every_row_of_a_pipe_is_scored(dataset, pipe, tmp_path):
    path = pipe("item_id\n" + "i1\n" * 3000)
    assert len(read_for_scoring(path, dataset.encoding, ["candidate.item_id"], tmp_path)) == 3000


@pytest.mark.parametrize("delimiter", ",\t")
def test_a_row_of_empty_cells_is_scored_and_a_repeated_header_refused(score, delimiter):
    content = "item_id,history\ni1,i0\n,\n\ni2,i0\n".replace(",", delimiter)
    rows, _ = score(content)
    assert [row["candidate.item_id"] for row in rows] == ["i1", "?", "i2"]
    with pytest.raises(InputError, match=r"line 6.*repeats the header"):
        score(content * 2)


def test_training_settles_formats_that_a_few_scored_rows_leave_open(load, score):
    rows = ([*row[:2], f"{n % 28 + 1}/01/2024", n % 2, n % 9 / 8] for n, row in enumerate(LOG))
    dataset = load([[*HEADER[:3], "click", "x"], *rows])
    assert 'decimal = "."\nday_first = true' in dataset.schema_toml()
    names = [e.name for e in dataset.schema.inputs() if e.name.endswith((".x", ".item_id"))]

    def read(*lines):
        content = "item_id,timestamp,x,history\n" + "".join(f"i1,{x},i2\n" for x in lines)
        rows, _ = score(content, [*names, "context.timestamp"], dataset.encoding)
        xs = [value for row in rows for name, value in row.items() if name.endswith(".x")]
        return xs, rows[0]["context.timestamp"]

    february_3 = 1_706_918_400
    assert read("3/2/2024,1.125", "3/2/2024,2", "3/2/2024,NA") == ([1.125, 2, None], february_3)
    assert read('2/3/2024,"1,5"', "2/13/2024,2") == ([1.5, 2], february_3)
    with pytest.raises(InputError, match="decimal mark or a thousands mark"):
        score("item_id;x;history\ni1;1,125;i2\n", names, dataset.encoding)


def test_a_history_log_of_other_users_is_refused_unless_it_is_empty(score):
    with pytest.raises(InputError, match=r"such as '0', .* has 'u0'"):
        score("user_id,item_id\n0,i1\n", history=[HEADER, *LOG])
    assert score("user_id,item_id\n0,i1\n", history=[HEADER])[0][0]["history.item_id"] == []


def test_rows_with_no_time_are_not_scored_against_themselves(load, score):
    log = [row[:2] for row in [HEADER, *LOG]]
    with pytest.raises(InputError, match="would see its own event"):
        score(log, ["candidate.item_id", "history.item_id"], load(log).encoding, history=log)


def test_padding_is_not_history_but_a_new_item_is(score):
    for cell, history in {"i1|i2|0|0": ["i1", "i2"], "i1|new|new": ["i1", "?", "?"]}.items():
        assert score(f"item_id,history\ni3,{cell}\n")[0][0]["history.item_id"] == history
