"""Files whose rows bring their own label and history."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ctr_infer.errors import InputError

SAMPLES = [
    (label, f"u{n}", (n + 4 * label) % 9, [(n + step) % 9 for step in range(n % 6)])
    for n in range(40)
    for label in (0, 1)
]
EXPECTED = [
    (
        label,
        str(item),
        f"c{item % 3}",
        [str(i) for i in past[-4:]],
        [f"c{i % 3}" for i in past[-4:]],
    )
    for label, _, item, past in SAMPLES
]


def cells(join, samples=SAMPLES):
    return [
        [label, user, item, f"c{item % 3}", join(past), join([f"c{i % 3}" for i in past])]
        for label, user, item, past in samples
    ]


def joiner(separator):
    return lambda members: separator.join(map(str, members))


def tsv(rows):
    return "".join("\t".join(map(str, row)) + "\n" for row in rows)


DIEN = tsv(cells(joiner("\x02")))
HEADER = ["label", "user_id", "item_id", "category_id", "history_items", "category_seq"]


def summary(rows):
    names = ["candidate.item_id", "candidate.category_id", "history.item_id", "history.category_id"]
    return [(row["label"], *(row[name] for name in names)) for row in rows]


@pytest.mark.parametrize(
    "content",
    [DIEN, *(tsv([HEADER, *cells(join)]) for join in (joiner("|"), joiner(","), joiner(" "), str))],
    ids=["dien", "bars", "commas", "spaces", "brackets"],
)
def test_rows_are_kept_as_they_are_with_their_newest_history(load, rows_of, content):
    dataset = load(content, valid=content, max_history=4)
    assert summary(rows_of(dataset, "train")) == summary(rows_of(dataset, "valid")) == EXPECTED
    assert not dataset.sampled_negatives
    again = load(content, valid=content, max_history=4, schema=dataset.schema_toml())
    assert again.schema == dataset.schema


def test_parquet_lists_are_histories(load, rows_of, tmp_path):
    path = tmp_path / "samples.parquet"
    rows = [dict(zip(HEADER, row, strict=True)) for row in cells(list)]
    pq.write_table(pa.Table.from_pylist(rows), path)
    assert summary(rows_of(load(path, valid=path, max_history=4), "train")) == EXPECTED


def test_neighbours_with_one_history_share_a_row(load, rows_of):
    uneven = tsv(cells(joiner("\x02"), SAMPLES[1:]))
    dataset = load(DIEN, valid=uneven, max_history=4)
    assert dataset.train.batches(16)[0].labels.shape == (8, 2)
    assert dataset.valid.batches(16)[0].mask.tolist()[:2] == [[True, False], [True, True]]
    assert summary(rows_of(dataset, "valid")) == EXPECTED[1:]


def test_neighbours_with_different_contexts_do_not(load, rows_of):
    rows = [[*row, "abc"[i % 3]] for i, row in enumerate(cells(joiner("|")))]
    content = [[*HEADER, "page"], *rows]
    pages = [row["context.page"] for row in rows_of(load(content, valid=content), "train")]
    assert pages == [row[-1] for row in rows]


@pytest.mark.parametrize("tenth", [3, 12])
def test_a_random_split_is_seeded_and_keeps_each_user_whole(load, rows_of, tenth):
    samples = [
        (y, f"u{u}", n + y, list(range(n)))
        for u in range(10 * tenth)
        for n in (1, 2)
        for y in (0, 1)
    ]
    content = tsv(cells(joiner("\x02"), samples))

    def users(seed):
        dataset = load(content, seed=seed)
        return [{row["user"] for row in rows_of(dataset, p)} for p in ("train", "valid", "test")]

    parts = users(0)
    assert [len(part) for part in parts] == [8 * tenth, tenth, tenth]
    assert parts == users(0) != users(1)


def test_a_list_may_have_no_counterpart_and_a_file_no_user(load, rows_of):
    rows = [
        [label, item, joiner("|")(past), joiner("|")(i / 2 if i else "" for i in past), len(past)]
        for label, _, item, past in SAMPLES
    ]
    content = [["click", "item_id", "history", "hist_rating", "hist_len"], *rows]
    dataset = load(content, valid=content)
    decoded = rows_of(dataset, "train")
    assert [row["history.rating"] for row in decoded] == [
        [i / 2 or None for i in past] for *_, past in SAMPLES
    ]
    assert "history.len" not in decoded[0]
    assert load(content, valid=content, schema=dataset.schema_toml()).schema == dataset.schema


def test_every_history_may_be_empty(load):
    content = tsv(cells(joiner("\x02"), [(label, u, item, []) for label, u, item, _ in SAMPLES]))
    inputs = load(content).train.batches(8)[0].inputs
    assert inputs["history_length"].tolist() == [0] * 4
    assert inputs["history.category_id"].tolist() == [[0]] * 4


def test_lists_of_unequal_length_are_refused_with_their_line(load):
    with pytest.raises(InputError, match=r"line 81, column 'hist_category_id'.*not as long"):
        load(DIEN + "1\tu\t1\tc1\t1\x022\tc1\n")


def test_an_apostrophe_is_part_of_an_id_in_a_list_too(load, rows_of):
    content = "".join(f"{n % 2}\tu{n}\ti\tBoys'\ti\x02j\tBoys'\x02'Tis\n" for n in range(20))
    (row, *_) = rows_of(load(content), "train")
    assert [row["candidate.category_id"], *row["history.category_id"]] == ["Boys'", "Boys'", "'Tis"]


def test_rows_with_no_user_and_no_history_are_not_pooled(load, rows_of):
    rows = [[label, item, joiner("|")(past)] for label, _, item, past in SAMPLES]
    content = [["label", "item_id", "history"], *rows]
    decoded = rows_of(load(content, valid=content), "train")
    users = [row["user"] for row in decoded if not row["history.item_id"]]
    assert len(set(users)) == len(users) / 2 == 7


@pytest.mark.parametrize(("padding", "side"), [(0, 1), (0, -1), (999, 1)])
def test_padding_is_not_history(load, rows_of, padding, side):
    def content(width):
        rows = [["label", "user_id", "item_id", "hist_item_id", "hist_rating"]]
        for n in range(120):
            past = [(n + step * 3) % 31 + 1 for step in range(n % 6)]
            gap = width - len(past)
            lists = [past, [padding] * gap][::side], [[i % 5 for i in past], [0] * gap][::side]
            rows.append([n % 2, f"u{n}", n % 31 + 1, *(a + b for a, b in lists)])
        return tsv(rows)

    padded, plain = load(content(6), max_history=3), load(content(0), max_history=3)
    assert rows_of(padded) == rows_of(plain)
    assert f"'{padding}' pads the lists" in "".join(padded.notes)
    assert load(content(6), max_history=3, schema=padded.schema_toml()).schema == padded.schema


@pytest.mark.parametrize(
    "names", [("item_id_list", "category_id_list"), ("click_history", "category_history")]
)
def test_a_list_of_items_under_another_name_is_the_history(load, rows_of, names):
    content = tsv([[*HEADER[:4], *names], *cells(joiner("|"))])
    assert summary(rows_of(load(content, valid=content, max_history=4), "train")) == EXPECTED


def test_a_list_of_items_that_may_be_no_history_is_refused_but_tags_are_not(load):
    def content(cell):
        return [[*HEADER[:3], "others"], *([*row[:3], cell(*row[2:])] for row in SAMPLES)]

    unsure = content(lambda _, past: joiner("|")(past))
    with pytest.raises(InputError, match=r"lists of items in 'others'.*--schema"):
        load(unsure)
    assert load(
        unsure, valid=unsure, schema='[columns]\nothers = { role = "context", kind = "list" }'
    )
    for cell in (lambda i, _: f"{i % 4}|{(i + 1) % 9}", lambda _, past: f"1|{len(past) % 3}"):
        assert load(content(cell), valid=content(cell)).schema.layout == "impressions"


def test_history_ids_that_are_written_unlike_the_candidates_are_refused(load):
    rows = [[n % 2, n % 20, f"[np.int64({n % 19}), np.int64(9)]"] for n in range(60)]
    content = tsv([["label", "item_id", "history"], *rows])
    with pytest.raises(InputError, match=r"such as 'np.int64\(9\)'.*such as '9'"):
        load(content)
    schema = '[columns]\nitem_id = { role = "item", kind = "category", history = "history" }'
    assert load(content, schema=schema)


@pytest.mark.parametrize(("window", "stride"), [(20, 1), (3, 1), (20, 3)])
def test_windows_on_one_users_events_fall_in_one_split(load, rows_of, window, stride):
    def content(users):
        rows = [["label", "item_id", "history", "w"]]
        for user in range(users):
            events = range(user * 12, user * 12 + 12)
            for n in range(1, 12, stride):
                past = joiner("|")(events[:n][-window:])
                rows += [[1, events[n], past, user], [0, n, past, user]]
        return rows

    dataset = load(content(30), weight="w")
    users = [{row["weight"] for row in rows_of(dataset, p)} for p in ("train", "valid", "test")]
    assert list(map(len, users)) == [24, 3, 3]
    with pytest.raises(InputError, match="--user, or give a --valid"):
        load(content(1))
