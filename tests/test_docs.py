"""The manual's examples run, and what it names exists."""

import functools
import io
import pkgutil
import re
import runpy
import shutil
import tomllib
from contextlib import redirect_stdout
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from manual import ROOT, Shell, blocks, commands
from markdown_it import MarkdownIt

from ctr_infer.models import MODELS

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
CLIENTS = ROOT / "docs/runtimes.md"  # tests/runtimes builds and runs what this page shows
SCRIPTS = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["scripts"]
FLAG = re.compile(r"(?<![\w-])--[a-z][a-z-]*")
FLAGS_OF_OTHER_PROGRAMS = {"--node-rank", "--model-config-name", "--events"}


def each_of(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


def examples(page):
    return [b for b in blocks(page) if b.language in ("sh", "python") and not b.manual]


def call(command, *arguments):
    """Runs one of our commands in this process, which has already paid for importing torch."""
    with pytest.raises(SystemExit) as ending:
        pkgutil.resolve_name(SCRIPTS[command])(list(arguments))
    assert not ending.value.code, (command, *arguments)


@pytest.fixture(scope="module")
def files(small_log, tmp_path_factory):
    """A folder with a tiny version of each file that an example reads."""
    folder, events = tmp_path_factory.mktemp("manual"), pd.read_csv(small_log)
    rng, count = np.random.default_rng(0), len(events)
    items = events[["item_id", "category_id"]].drop_duplicates()
    clicks = rng.integers(2, size=count)
    table = {"site": rng.choice(list("abc"), count), "price": rng.random(count), "click": clicks}
    tables = {
        "events": events,
        "tuesday": events.assign(timestamp=events.timestamp + 365 * 86_400),
        "later": events.tail(40).assign(timestamp=events.timestamp + 365 * 86_400),
        "rows": events.tail(5),
        "samples": events.tail(5).assign(hist_item_id="7|9|31"),
        "items": items,
        "catalogue": items,
        "train": pd.DataFrame(table).head(300),
        "impressions": events.assign(click=clicks, seconds_watched=clicks * rng.random(count)),
    }
    for name, rows in tables.items():
        rows.to_csv(folder / f"{name}.csv", index=False)
    retail = {
        "StockCode": (events.item_id + 22_400).astype(str),
        "Quantity": rng.integers(1, 12, count),
        "InvoiceDate": pd.to_datetime(events.timestamp, unit="s"),
        "UnitPrice": rng.random(count).round(2),
        "CustomerID": events.user_id.astype(float),
        "Country": np.where(events.user_id % 2, "United Kingdom", "France"),
    }
    pd.DataFrame(retail).to_parquet(folder / "events.parquet")
    return folder


@each_of([page for page in PAGES if examples(page) and page != CLIENTS])
def test_the_examples_run(page, files, run_of, bundle_of, tmp_path, monkeypatch):
    """A page's examples run in order, in one folder and one Python namespace."""
    monkeypatch.chdir(shutil.copytree(files, tmp_path / "work"))
    code = "\n".join(block.code for block in examples(page))
    for name in ("run", "dien", "sdm", "two-tower"):
        is_read = re.search(rf"(?<!--model )(?<![\w.-]){name}(?![\w(.-])", code)
        if is_read and not re.search(rf"--out {name}(?!\S)", code):
            shutil.copytree((run_of("dien") if name == "run" else bundle_of(name)).folder, name)

    namespace = {"__name__": "__main__"}
    with Shell() as shell, patch.dict(MODELS):  # an example registers a model
        for block in examples(page):
            if block.language == "python":
                exec(compile(shell.localised(block.code), page.name, "exec"), namespace)
                continue
            for words in commands(block.code):
                if words[0] in ("ctr-serve", "curl"):
                    shell.run(words)
                    continue
                is_training = words[:2] == ["ctr-train", "--model"] or "--data" in words
                if is_training and words[0] != "ctr-eval":
                    words += ["--epochs", "1", "--threads", "1"]
                call(*words)


@functools.cache
def flags_of(command):
    with redirect_stdout(io.StringIO()) as printed:
        call(command, "--help")
    return set(re.findall(rf"(?m)(?:^  |^  -h, |(?<= / ))({FLAG.pattern})", printed.getvalue()))


@each_of(PAGES)
def test_commands_have_the_flags_that_are_shown(page):
    """Also in the blocks that cannot run here, and in the text."""
    lines = [words for b in blocks(page) if b.language == "sh" for words in commands(b.code)]
    quoted = [span.split() for span in re.findall(r"`([^`\n]+)`", page.read_text())]
    for words in filter(None, lines + quoted):
        if "ctr_infer.cli.train" in words:  # under torchrun
            words = ["ctr-train", *words[words.index("ctr_infer.cli.train") :]]
        shown = set(FLAG.findall(" ".join(words)))
        if words[0] in SCRIPTS:
            assert shown <= flags_of(words[0]), words
        elif FLAG.match(words[0]) and page != CLIENTS:
            ours = set().union(*map(flags_of, SCRIPTS))
            assert shown <= ours | FLAGS_OF_OTHER_PROGRAMS, words


def anchors(page):
    tokens = MarkdownIt().parse(page.read_text())
    titles = [tokens[i + 1].content for i, each in enumerate(tokens) if each.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@each_of(PAGES)
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", page.read_text()):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


@each_of(PAGES)
def test_the_paths_and_python_names_exist(page):
    text = page.read_text()
    for path in re.findall(r"`((?:ctr_infer|csrc|tests|tools|benchmarks)/[\w./-]*)", text):
        assert (ROOT / path).exists(), path
    for module in re.findall(r"python -m (benchmarks[\w.]+)", text):
        path = ROOT / module.replace(".", "/")
        assert path.with_suffix(".py").exists() or (path / "__main__.py").exists(), module
    for name in re.findall(r"\bctr_infer(?:\.\w+)+", text):
        pkgutil.resolve_name(name)


def test_the_readme_lists_every_page():
    listed = re.findall(r"(?m)^\| \[.+?\]\((.+?)\)", (ROOT / "README.md").read_text())
    assert {ROOT / each for each in listed} == set(ROOT.glob("docs/*.md"))


def test_the_manual_is_short_enough_to_read():
    """A threshold belongs beside its code, and history in the changelog."""
    written = [page for page in PAGES if page.name not in ("CHANGELOG.md", "python.md")]
    assert sum(len(page.read_text().split()) for page in written) < 20_000


def test_the_python_reference_is_current(tmp_path):
    runpy.run_path(str(ROOT / "tools/refresh-docs"))["reference"](tmp_path / "python.md")
    fresh, stored = (tmp_path / "python.md").read_text(), (ROOT / "docs/python.md").read_text()
    assert stored == fresh, "run `tools/refresh-docs reference`"
