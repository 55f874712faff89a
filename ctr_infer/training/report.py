"""Measures a fitted model, beside the baselines on the very same rows."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from ctr_infer.data import Split
from ctr_infer.data.arrays import evenly
from ctr_infer.evaluation import baselines
from ctr_infer.evaluation.lists import Ranks, ask, ranks_of, reranked
from ctr_infer.evaluation.metrics import MODEL, POPULAR, Metrics
from ctr_infer.evaluation.predictions import BATCH_ROWS, Outcomes, predict
from ctr_infer.training import process_group
from ctr_infer.training.loop import Trainer
from ctr_infer.training.objectives.ranking import scorer_of
from ctr_infer.training.plot import draw_training

MOST_BATCHES = 256  # of a split, on which the baselines are scored
USERS_AT_ONCE = 8  # whose shortlists a ranker of any size can score


def measure(trainer: Trainer, name: str, plot: Path) -> dict[str, Any]:
    """What `metrics.json` holds. One split's scores are in memory at a time."""
    trainer.reporter.begin("Evaluating")
    dataset, objective, epochs = trainer.dataset, trainer.objective, trainer.epochs
    title = f"{name}, on a synthetic log" if dataset.synthetic else name
    report: dict[str, Any] = dict.fromkeys(objective.held_out) | {POPULAR: {}, "counting": {}}
    for key, split in objective.held_out.items():
        outcome = objective.evaluate(trainer.model, split)
        report[key] = outcome.metrics()
        if not process_group.is_rank_zero():
            continue
        is_ranker, is_counted = isinstance(outcome, Outcomes), bool(dataset.schema.item)
        has_lists = dataset.sampled_negatives or not is_ranker
        counting = _scored(trainer, split) if is_ranker and is_counted else {}
        lists = _listed(trainer, split, outcome) if has_lists else {}
        for whose, each in lists.items():
            figures = report[key] if whose == MODEL else counting.setdefault(whose, {})
            figures |= each.metrics()
        if key == "valid":
            draw_training(plot, title, trainer, outcome, counting, lists)
        if is_counted:
            report[POPULAR][key], report["counting"][key] = counting.pop(POPULAR), counting
        del outcome

    rows, seconds = len(objective.train) * epochs[-1].number, sum(e.seconds for e in epochs)
    return report | {
        "parameters": sum(each.numel() for each in trainer.model.parameters()),
        "samples_per_second": rows and rows / seconds,
        "best_epoch": trainer.best.number,
        "epochs": [asdict(epoch) for epoch in epochs],
    }


def _scored(trainer: Trainer, split: Split) -> dict[str, Metrics]:
    """Where the split is so large that it is sampled, MODEL has the model's on that sample."""
    scorers, count = baselines.scorers(trainer.dataset.items), len(split.batches(BATCH_ROWS))
    if count > MOST_BATCHES:
        scorers[MODEL] = scorer_of(trainer.model, trainer.device)
    chosen = evenly(count, MOST_BATCHES).tolist()
    found = predict(scorers, split, lambda batches: map(batches.__getitem__, chosen))
    return {name: each.metrics() for name, each in found.items()}


def _listed(trainer: Trainer, split: Split, outcome: Any) -> dict[str, Ranks]:
    """A ranker that has no lists of its own puts in order what the baselines propose."""
    own = outcome.lists if isinstance(outcome, Outcomes) else outcome
    samples, chosen = split.samples, trainer.objective.listed(split)
    listers = baselines.listers(trainer.dataset.items, keep_seen=split.schema.repeats)
    if own:
        lists = ask(listers, samples, chosen)
        return {MODEL: own} | ranks_of(lists, samples, chosen, own.catalogue)
    model = reranked(baselines.proposals(listers), scorer_of(trainer.model, trainer.device))
    lists = ask({MODEL: model} | listers, samples, chosen, at_once=USERS_AT_ONCE)
    return ranks_of(lists, samples, chosen)
