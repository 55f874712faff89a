"""A value means the same in a training file and in a request."""

import csv
from datetime import UTC, datetime, timedelta
from functools import partial

import numpy as np
import pandas as pd
import pytest

from ctr_infer import DataOptions, InputError, Ranker, export_run, score_file, train
from ctr_infer.data import load_dataset
from ctr_infer.schema import UNKNOWN

ROWS = 120
START = datetime(2001, 9, 10, tzinfo=UTC)


def swapped(text):
    return text.translate(str.maketrans(".,", ",."))


NUMBERS = {
    "plain": repr,
    "whole": "{:.0f}".format,
    "exponent": "{:.4E}".format,
    "grouped": "{:,.2f}".format,
    "grouped whole": "{:,.0f}".format,
    "three decimals": "{:.3f}".format,
    "currency": "${:,.2f}".format,
    "currency after": "{:.2f}\xa0€".format,
    "percent": "{:.1f} %".format,
    "spaced": lambda x: f"{x:_.1f}".replace("_", " "),
    "narrow": lambda x: f"{x:_.0f}".replace("_", "\N{NARROW NO-BREAK SPACE}"),
    "swiss": lambda x: f"{x:_.2f}".replace("_", "'"),
    "brackets": lambda x: f"({-x:.2f})" if x < 0 else f"+{x:.2f}",
    "minus after": lambda x: f"{abs(x):.1f}{'-' * (x < 0)}",
    "minus sign": lambda x: f"{x:.1f}".replace("-", "\N{MINUS SIGN}"),
}
FORMATS = [
    *("%Y-%m-%d", "%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%S.250Z", "%Y-%m-%d %H:%M:%S+05:30"),
    *("%Y/%m/%d %H:%M", "%Y.%-m.%-d", "%Y-%m-%d %H:%M:%S UTC", "%Y-%m-%d %H:%M:%S -0800"),
    *("%d/%m/%Y", "%d.%m.%Y %H:%M", "%-d. %-m. %Y", "%m/%d/%Y %H:%M:%S", "%-m/%-d/%Y %-H:%M"),
    *("%m/%d/%Y, %-I:%M:%S %p", "%d-%b-%Y", "%B %-d, %Y at %I:%M %p", "%a, %d %b %Y %H:%M:%S %z"),
    *("%Y%m%d", "%Y%m%d%H", "%Y%m%d%H%M", "%Y%m%d%H%M%S"),
]
TIMES = {form: partial(datetime.strftime, format=form) for form in FORMATS} | {
    **{f"unix {n}": lambda t, n=n: int(t.timestamp()) * 10**n + 7 * n for n in (0, 3, 6, 9)},
    "unix fraction": lambda t: f"{t.timestamp():.0f},75",
    "serial": lambda t: int(t.timestamp() // 86400 + 25569),
    "serial fraction": lambda t: t.timestamp() / 86400 + 25569,
    "serial comma": lambda t: swapped(f"{t.timestamp() / 86400 + 25569:.6f}"),
    "seconds from a start": lambda t: int(t.timestamp() % 90_000),
}
IDS = ["42", "007", "7", "1.1", "1.10", "NA", "true", "e\u0301", " padded ", "a b", "1" * 20]


def with_gaps(cells, rng, *gaps):
    return [gaps[rng.integers(len(gaps))] if rng.random() < 0.15 else each for each in cells]


def number_columns(rng):
    for name, write in NUMBERS.items():
        numbers = rng.choice([-1, 1, 1], ROWS) * 10 ** rng.uniform(-1, 7, ROWS)
        cells = list(map(write, numbers.tolist()))
        gaps = "", "NA", "?", "nan", "-inf", "gone", "-999", " \\N "
        yield "number", name, with_gaps(cells, rng, *gaps)
        yield "number", f"{name} comma", with_gaps(list(map(swapped, cells)), rng, *gaps)


def time_columns(rng):
    for name, write in TIMES.items():
        times = [START + timedelta(seconds=x) for x in rng.integers(10**9, size=ROWS).tolist()]
        yield "time", name, with_gaps(list(map(write, times)), rng, "")


def id_columns(rng):
    def some(pool):
        return [rng.choice(pool, rng.integers(1, 4), replace=False).tolist() for _ in range(ROWS)]

    def weighted():
        return [{x: round(rng.normal(), 2) for x in each} for each in some(IDS)]

    vectors = rng.normal(size=(ROWS, 3)).round(3).tolist()
    columns = {
        ("category", "text"): rng.choice(IDS, ROWS).tolist(),
        ("category", "floats"): rng.integers(9, size=ROWS).astype(float).tolist(),
        ("category", "booleans"): (rng.random(ROWS) < 0.5).tolist(),
        ("list", "joined"): list(map("|".join, some(IDS))),
        ("list", "typed"): some([*IDS, "x|y"]),
        ("list", "typed floats"): some([1.0, 2.0, 3.0, 40.0]),
        ("weighted", "joined"): ["|".join(f"{k}:{w}" for k, w in x.items()) for x in weighted()],
        ("weighted", "printed"): list(map(str, weighted())),
        ("weighted", "typed"): [[{"id": k, "weight": x[k]} for k in x] for x in weighted()],
        ("vector", "typed"): vectors,
        ("vector", "printed"): with_gaps(list(map(str, vectors)), rng, " NA "),
        ("vector", "commas"): [swapped(";".join(map(str, each))) for each in vectors],
    }
    for (kind, name), cells in columns.items():
        yield kind, name, with_gaps(cells, rng, None)


def write_csv(path, columns, delimiter=","):
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, delimiter=delimiter)
        writer.writerows([columns, *zip(*columns.values(), strict=True)])
    return path


@pytest.mark.parametrize(
    ("seed", "make", "decimal"),
    [(0, number_columns, "."), (1, number_columns, ","), (2, time_columns, ".")]
    + [(seed, id_columns, ".") for seed in (3, 4)],
)
def test_training_and_requests_encode_any_cell_alike(tmp_path, seed, make, decimal):
    made = list(make(np.random.default_rng(seed)))
    lines = [f'decimal = "{decimal}"', "[columns]"]
    columns = {"label": [0, 1] * (ROWS // 2), "row": range(ROWS)}
    for i, (kind, _, cells) in enumerate(made):
        markers = ', missing = ["gone", "-999"]' * (kind == "number")
        lines.append(f'x{i} = {{ role = "candidate", kind = "{kind}"{markers} }}')
        columns[f"x{i}"] = cells
    (schema := tmp_path / "schema.toml").write_text("\n".join(lines))
    data = pd.DataFrame(columns) if make is id_columns else write_csv(tmp_path / "x.csv", columns)
    options = DataOptions(data, schema=schema, weight="row", min_count=1)
    dataset = load_dataset(options, tmp_path / "prepared", seed=seed)

    (batch,) = dataset.valid.batches(ROWS)
    batches = [batch, *dataset.test.batches(ROWS), *dataset.train.batches(ROWS)]
    for i, (kind, name, cells) in enumerate(made):
        requested = dataset.encoding.encode(f"x{i}", cells)
        assert len(np.unique(requested)) > 2
        for batch in batches:
            trained = batch.inputs[f"candidate.x{i}"][:, 0]
            asked = requested[batch.weights.ravel().astype(int)]
            np.testing.assert_array_equal(asked, trained, f"{kind}, {name}")


SIZES, VERSIONS = ["300 250", "300 600", "160 600"], ["1.1", "1.2", "1.9", "1.10"]


@pytest.fixture(scope="module")
def sheet(tmp_path_factory):
    """A spreadsheet's file, and the bundle that is trained on it by default."""
    folder, rng, count = tmp_path_factory.mktemp("sheet"), np.random.default_rng(0), 600
    prices = rng.choice([12, 250, 1382, 2045], count)
    columns = {
        "click": (rng.random(count) < 0.2 + prices / 4000).astype(int),
        "date": 45300 + np.arange(count) // 15,
        "price": [swapped(f"{each:,}") for each in prices],
        "size": rng.choice(SIZES, count),
        "banner": rng.choice([*SIZES, "728 90", "320 50"], count),
        "version": rng.choice(VERSIONS, count),
    }
    (folder / "schema.toml").write_text('decimal = ","')
    data = DataOptions(write_csv(folder / "x.csv", columns), schema=folder / "schema.toml")
    run = train("fm", folder / "run", data, settings={"clock": True})
    return data.data, Ranker(export_run(run, folder / "bundle", raw_ids=True).folder)


def score(ranker, date=45322, **given):
    row = {"price": 12, "size": SIZES[0], "banner": SIZES[0], "version": "1.1"} | given
    candidates = {name: [value] for name, value in row.items()}
    return ranker.score(candidates=candidates, context={"date": date})[0]


def test_a_spreadsheets_date_is_that_day(sheet):
    _, ranker = sheet
    assert score(ranker, 45322) == score(ranker, "45322") == score(ranker, "2024-01-31")
    assert score(ranker, 45322) != score(ranker, 45323)


def test_a_point_is_between_thousands_under_a_decimal_comma(sheet):
    _, ranker = sheet
    assert score(ranker, price="1.382") == score(ranker, price=1382) != score(ranker, price=1.382)
    assert score(ranker, price="1,382") == score(ranker, price=1.382)


def test_a_size_is_no_number_and_versions_differ(sheet):
    _, ranker = sheet
    kinds = {each.name: each.kind for each in ranker.bundle.schema.columns}
    assert kinds["size"] == kinds["banner"] == kinds["version"] == "category"
    assert score(ranker, version="1.1") != score(ranker, version="1.10")
    assert UNKNOWN not in ranker.bundle.encoding.encode("size", SIZES)
    with pytest.raises(InputError, match="'728 90' is not a number"):
        score(ranker, price="728 90")


def test_a_file_a_request_and_a_raw_graph_give_one_score(sheet, tmp_path):
    path, ranker = sheet
    score_file(ranker.bundle.folder, path, tmp_path / "scores.csv")
    rows = pd.read_csv(path, dtype=str).drop(columns="click")[::20]
    expected = [score(ranker, **row) for row in rows.to_dict("records")]
    np.testing.assert_allclose(pd.read_csv(tmp_path / "scores.csv").score[::20], expected, 1e-5)
    rows["price"] = rows["price"].str.replace(".", "").astype(np.float32)
    inputs = {f"candidate.{x}": rows[x].to_numpy()[:, None] for x in rows if x != "date"}
    (scores,) = ranker.session.run(None, inputs | {"context.date": rows["date"].to_numpy(int)})
    np.testing.assert_allclose(scores[:, 0], expected, 1e-5)
