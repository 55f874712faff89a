"""Measures a fitted model."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from ctr_infer.evaluation.metrics import MODEL, Metrics
from ctr_infer.evaluation.ranks import Ranks
from ctr_infer.training import process_group
from ctr_infer.training.baselines import Baselines
from ctr_infer.training.loop import Trainer
from ctr_infer.training.plot import draw_training


def measure(trainer: Trainer, name: str, plot: Path) -> dict[str, Any]:
    """What `metrics.json` holds. One split's scores are in memory at a time."""
    trainer.reporter.begin("Evaluating")
    dataset, objective, epochs = trainer.dataset, trainer.objective, trainer.epochs
    splits = objective.held_out
    popularity = {key: objective.popularity(splits[key]) for key in splits if dataset.schema.item}
    title = f"{name}, on a synthetic log" if dataset.synthetic else name
    is_counted = dataset.schema.item and process_group.is_rank_zero()
    baselines = Baselines(objective, trainer.model) if is_counted else None
    counting: dict[str, dict[str, Metrics]] = {}

    def metrics_of(key: str) -> Metrics:
        outcome, lists = objective.evaluate(trainer.model, splits[key]), dict[str, Ranks]()
        if baselines:
            counting[key], lists = baselines.beside(outcome, splits[key])
        if key == "valid" and process_group.is_rank_zero():
            draw_training(plot, title, trainer, outcome, counting.get(key, {}), lists)
        return outcome.metrics() | (lists[MODEL].metrics() if lists else {})

    rows, seconds = len(objective.train) * epochs[-1].number, sum(e.seconds for e in epochs)
    return {
        **{key: metrics_of(key) for key in splits},
        "popularity": popularity,
        "counting": counting,
        "parameters": sum(each.numel() for each in trainer.model.parameters()),
        "samples_per_second": rows and rows / seconds,
        "best_epoch": trainer.best.number,
        "epochs": [asdict(epoch) for epoch in epochs],
    }
