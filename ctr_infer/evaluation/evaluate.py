"""Opens the bundles, reads the files as each does, and gathers the figures."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from ctr_infer.data.options import MEMORY, Data, check_memory, check_negative_rate
from ctr_infer.data.read.sources import rereadable
from ctr_infer.data.requests.reading import Files
from ctr_infer.errors import InputError
from ctr_infer.evaluation.charts import check_replaceable
from ctr_infer.evaluation.importance import importance_of
from ctr_infer.evaluation.intervals import CONFIDENCE
from ctr_infer.evaluation.judged_bundle import JudgedBundle
from ctr_infer.evaluation.metrics import BASELINE_TITLES
from ctr_infer.evaluation.plot import draw_evaluation
from ctr_infer.evaluation.sections import Sections
from ctr_infer.reporter import SILENT, Reporter
from ctr_infer.runtime.bundle_runner import BundleRunner
from ctr_infer.runtime.ranker import Ranker
from ctr_infer.runtime.recommender import Recommender
from ctr_infer.runtime.retriever import Retriever, check_count
from ctr_infer.schema import Task
from ctr_infer.storage.manifest import BUNDLE

MOST_ROWS, MOST_LISTS, MOST_SHUFFLED = 1_000_000, 10_000, 50_000


def evaluate(
    bundles: str | Path | Sequence[str | Path],
    data: Data,
    *,
    history: Data | None = None,
    rank_with: str | Path | None = None,
    by: str | Sequence[str] = (),
    importance: bool = False,
    negative_rate: float | None = None,
    items: Data | None = None,
    users: Data | None = None,
    sample: int | None = None,
    plot: str | Path | None = None,
    threads: int | None = None,
    device: str = "cpu",
    memory: float = MEMORY,
    reporter: Reporter = SILENT,
) -> dict[str, Any]:
    """Judges bundles on the later rows `data`, beside counting. Returns what `--json` prints.

    `history` is the log before those rows. The ranker `rank_with` orders each retriever's
    shortlist. `by` names columns to slice by. With `importance`, each column is shuffled in turn.
    `negative_rate` is the share of its negatives that `data` kept. `sample` is the most rows,
    events or users to judge by. `plot` is a PNG file to write. Any input file may be a table.
    """
    check_memory(memory)
    check_negative_rate(negative_rate)
    check_count("--sample", 1 if sample is None else sample)
    if plot:
        check_replaceable(Path(plot))
    paths = [bundles] if isinstance(bundles, str | Path) else list(bundles)
    models = _open([*paths, *filter(None, [rank_with])], threads, device)
    _check_purposes(list(models.values()), bool(rank_with), importance, negative_rate)
    with TemporaryDirectory(prefix="ctr-eval-") as folder:
        scratch, by = Path(folder), [by] if isinstance(by, str) else by
        given = {"data": data, "history": history, "items": items, "users": users}
        kept: dict[str, Any] = {name: rereadable(x, scratch, name) for name, x in given.items()}
        files = Files(**kept, by=by, memory=memory)
        reporter.begin("Reading the data")
        everyone = [
            JudgedBundle.read(n, models[n], files, scratch / str(i)) for i, n in enumerate(models)
        ]
        _check_same_rows(everyone)
        notes = list(dict.fromkeys(note for each in everyone for note in each.rows.notes))
        ranker = everyone.pop() if rank_with else None
        report = {"data": str(files.data), "confidence": CONFIDENCE, "notes": notes}
        report |= _judge(everyone, ranker, notes, negative_rate, importance, sample, reporter)
    if plot:
        draw_evaluation(Path(plot), report)
    return report


def _open(paths: Sequence[str | Path], threads: int | None, device: str) -> dict[str, BundleRunner]:
    """By the names of their folders, or by their paths where those would not tell them apart."""
    if not paths:
        raise InputError("name at least one bundle")
    folders = [Path(each).absolute() for each in paths]
    names = [each.name for each in folders]
    if len({*names, *BASELINE_TITLES}) < len(names) + len(BASELINE_TITLES):
        names = list(map(str, folders))
    if len(set(names)) < len(names):
        raise InputError(f"{max(names, key=names.count)} is given twice")
    kinds = {Task.RANKING: Ranker, Task.RETRIEVAL: Retriever}
    return {
        name: kinds[BUNDLE.read(Path(path))["task"]](path, threads=threads, device=device)
        for name, path in zip(names, paths, strict=True)
    }


def _check_purposes(
    models: list[BundleRunner], has_ranker: bool, importance: bool, negative_rate: float | None
) -> None:
    if has_ranker:
        *others, ranker = models
        retrievers = [each for each in others if isinstance(each, Retriever)]
        if not (retrievers and isinstance(ranker, Ranker)):
            raise InputError("--rank-with takes a ranker, to order the lists of a retrieval BUNDLE")
        for each in retrievers:
            Recommender(each, ranker)  # which refuses a pair that cannot work together
    rankers = [each for each in models if isinstance(each, Ranker)]
    if importance and not rankers:
        raise InputError("--importance measures a ranker's AUC, and none of the bundles is one")
    if negative_rate not in (None, 1) and not any(x.bundle.schema.labels for x in rankers):
        raise InputError("--negative-rate needs a ranker that was trained with a label")


def _check_same_rows(bundles: Sequence[JudgedBundle]) -> None:
    numbers = [each.samples.store.facts["row"][each.samples.rows] for each in bundles]
    for each, own in zip(bundles, numbers, strict=True):
        if not np.array_equal(own, numbers[0]):
            raise InputError(
                f"{bundles[0].name} and {each.name} were trained with other users, times or "
                "labels, so they take different rows from the file. Evaluate them apart."
            )


def _judge(
    bundles: list[JudgedBundle],
    ranker: JudgedBundle | None,
    notes: list[str],
    negative_rate: float | None,
    importance: bool,
    sample: int | None,
    reporter: Reporter,
) -> dict[str, Any]:
    reference, everyone = bundles[0], [*bundles, *filter(None, [ranker])]
    rankers = [each for each in everyone if isinstance(each.model, Ranker)]
    labelled = [each for each in rankers if each.encoding.schema.labels]
    listers = [each for each in bundles if each.name not in {x.name for x in labelled}]
    if any(isinstance(each.model, Ranker) and not each.items for each in listers):
        raise InputError(
            "A ranker's lists are made of what counting proposes, and --history has no "
            "events to count. Give the log that came before the rows."
        )
    repeaters = [each.name for each in listers if each.model.bundle.repeats]
    if 0 < len(repeaters) < len(listers):
        notes.append(
            f"Only the lists of {', '.join(repeaters)} may hold a user's own items. For the other "
            "bundles, as when they are served, every repeat is a miss."
        )
    if not reference.items:
        notes.append("Counting is left out: it needs an item column, and events in --history.")
    if negative_rate is None and any(x.encoding.schema.negative_rate < 1 for x in labelled):
        notes.append("Training had --negative-rate. Give it here too if these rows are sampled.")
    for note in notes:
        reporter.note(note)

    report: dict[str, Any] = {}
    sections, rate = Sections(reference, reporter), negative_rate or 1
    if listers:
        most, report["repeats"] = sample or MOST_LISTS, bool(repeaters)
        report["next_event"] = sections.next_event(listers, ranker, most)
        is_log = reference.encoding.schema.layout.is_log
        if is_log and (own := sections.one_list(listers, ranker, most)):
            report["one_list"] = own
    if labelled:
        report["labels"] = sections.labels(labelled, rate, sample or MOST_ROWS)
    if importance:
        most = sample or MOST_SHUFFLED
        report["importance"] = {x.name: importance_of(x, rate, most, reporter) for x in rankers}
    return report
