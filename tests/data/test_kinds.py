"""What a column holds is read from its type and its values, and only then from its name."""

import numpy as np
import pandas as pd

from ctr_infer.data.detect import profiles

COUNT = 1200
RNG = np.random.default_rng(0)
LABEL = RNG.integers(2, size=COUNT)


def lists(separator, pool, least=1, most=4, form="{}"):
    members = (RNG.choice(pool, RNG.integers(least, most + 1), replace=False) for _ in LABEL)
    return [form.format(separator.join(map(str, each))) for each in members]


def kinds(dataset):
    found = {c.name: c.separator if c.kind == "list" else c.kind for c in dataset.schema.columns}
    return found | dict.fromkeys(dataset.schema.ignored, "ignored")


def check(load, expected, path=None):
    frame = pd.DataFrame({"label": LABEL} | {name: x for name, (_, x) in expected.items()})
    if path:
        frame.to_parquet(path)
    dataset = load(path or frame.to_csv(index=False))
    assert kinds(dataset) == {name: kind for name, (kind, _) in expected.items()}
    return dataset


def test_lists_have_any_usual_separator(load):
    words = [a + b for a in "abcdefgh" for b in "stuvwxyz"]
    expected = {f"l{chr(97 + i)}": (s, lists(s, words)) for i, s in enumerate(",;^|/ \t")}
    expected |= {
        "spaced": (",", lists(", ", ["Sci Fi", "Film Noir", "War", "Drama", "Crime"])),
        "printed": (" ", lists(" ", 90, form="[{}]")),
        "rare": (";", lists(";", np.arange(10**6, 10**6 + 30_000), 2, 5)),
        "three": (",", lists(",", 40)),
        "like_fractions": (",", lists(",", 40, most=2)),
        "like_thousands": (",", lists(",", np.arange(100, 250), most=2)),
        "like_spaced_thousands": (" ", lists(" ", np.arange(100, 250), most=2)),
    }
    vocabularies = check(load, expected).encoding.vocabularies
    assert set(vocabularies["lf"].ids) == set(words)
    assert set(vocabularies["like_thousands"].ids) == set(map(str, range(100, 250)))


def test_a_separator_in_a_name_or_a_number_makes_no_list(load):
    def commas(numbers, places):
        return [f"{x:.{places}f}".replace(".", ",") for x in numbers]

    city, words = (
        RNG.integers(30, size=COUNT),
        [f"w{chr(97 + n % 26) * (n // 26)}" for n in range(900)],
    )
    expected = {
        "place": ("category", [f"Town {chr(97 + n % 26)}, Land {'XYZ'[n % 3]}" for n in city]),
        "shelf": ("category", [f"{'abc'[n % 3]}/{'def'[n % 2]}/g{n}" for n in city]),
        "band": ("category", [f"({n},{n + 1}]" for n in city]),
        "size": ("category", [f"{300 + n} x {250 + n % 4}" for n in city]),
        "title": ("ignored", lists(" ", words, 2, 3)),
        "cents": ("number", commas(RNG.uniform(0, 100, COUNT), 2)),
        "tenths": ("number", commas(RNG.uniform(0, 10, COUNT), 1)),
        "offers": ("number", commas(city + RNG.choice([0.49, 0.5, 0.99], COUNT), 2)),
        "grouped": (
            "number",
            [f"{n:,}".replace(",", " ") for n in RNG.integers(10**7, size=COUNT)],
        ),
    }
    check(load, expected)


def test_a_name_alone_neither_drops_nor_retypes_a_column(load):
    fractions, integers = RNG.normal(50, 10, COUNT), RNG.integers(300, size=COUNT)
    expected = dict.fromkeys(("amount_unpaid", "brand", "page", "cell_id"), ("number", fractions))
    expected |= dict.fromkeys(("prepaid", "num_tags", "days_in_store"), ("number", integers))
    expected |= dict.fromkeys(("shopid", "brand_id", "ZipCode"), ("category", integers))
    check(load, expected | {"watch_time": ("number", fractions - 50)})


def test_a_sources_types_are_taken_as_given(load, tmp_path):
    integers = RNG.integers(1, 30, size=COUNT)
    expected = {
        "size": ("category", integers.astype(str)),
        "version": ("category", [f"2.{n}" for n in integers]),
        "step_size": ("category", pd.Categorical(integers)),
        "path": ("category", pd.Categorical([f"a|{n}" for n in integers])),
        "shop_id": ("category", np.where(integers > 3, integers, np.nan)),
        "liquid": ("number", integers / 7),
        "one_each": ("|", [[n] for n in integers]),
        "words": (",", lists(",", list("abcdef"))),
    }
    check(load, expected, tmp_path / "typed.parquet")


def test_a_wide_log_is_inferred_as_a_narrow_one(load, monkeypatch):
    monkeypatch.setattr(profiles, "COLUMNS_AT_ONCE", 3)
    user, item = RNG.integers(50, size=(2, COUNT))
    makers = {
        "item number": lambda: RNG.random(50)[item],
        "user category": lambda: RNG.choice(list("abc"), 50)[user],
        "candidate number": lambda: RNG.random(COUNT),
        "history number": lambda: LABEL * RNG.random(COUNT),
    }
    made = {f"{role} {letter}": make() for letter in "uvwx" for role, make in makers.items()}
    frame = pd.DataFrame({"user": user, "item": item, "label": LABEL} | made)
    _, _, *columns, past_labels = load(frame.to_csv(index=False)).schema.columns
    assert past_labels.name == "label"
    assert [f"{each.role} {each.kind}" for each in columns] == [name[:-2] for name in made]
