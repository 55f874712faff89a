"""Says which model a run ships, and how it differs from the one whose figures are printed."""

from collections.abc import Iterator

from ctr_infer.evaluation.metrics import METRIC_TITLES
from ctr_infer.storage.manifest import Manifest


def describe_ending(manifest: Manifest) -> Iterator[str]:
    metrics, training = manifest["metrics"], manifest["training"]
    has_gone_on, trial = metrics.get("refit", {}).get("epochs"), metrics.get("trial", {})
    if metrics.get("at_chance"):
        yield "No model does clearly better than chance on the new rows, so they were not learnt."
    if not metrics["best_epoch"]:
        old = training["init_from"]
        if has_gone_on:
            yield f"No epoch beat {old}, so the figures are its own."
        else:
            yield f"The weights are {old}'s, with room for new ids."
    if gain := trial.get("gain"):
        interval = "" if gain["low"] is None else f" ({gain['low']:+.4f} to {gain['high']:+.4f})"
        yield (
            f"In a trial, learning half of the validation rows gained {gain['value']:+.4f}"
            f"{interval} on the other half, by {_merit(training)}."
        )
    elif trial:
        yield "There are too few validation rows to try whether learning them harms."
    if trial.get("harms"):
        yield "So the held-out rows were not learnt, and the figures are those of what ships."
    elif has_gone_on and training["refit"]:
        yield "The model was then refitted on all rows; the figures are from before that."
    elif has_gone_on:
        yield "It then went on to learn the held-out rows too; the figures are from before that."


def _merit(recipe: Manifest) -> str:
    loss = f" less {recipe['loss_share']:g} of the log loss" if recipe["loss_share"] else ""
    return METRIC_TITLES[recipe["best_by"]] + loss
