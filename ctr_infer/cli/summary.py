"""What the commands print about a finished run or bundle."""

from collections.abc import Sequence

from ctr_infer.cli.terminal import print_table
from ctr_infer.evaluation.metrics import METRIC_TITLES, SPLIT_TITLES
from ctr_infer.schema import Task
from ctr_infer.storage.manifest import Manifest

COMPARED = {Task.RANKING: ("auc", "logloss"), Task.RETRIEVAL: ("hr@10", "ndcg@10")}


def print_summary(manifest: Manifest) -> None:
    metrics = manifest["metrics"]
    keys = [key for key in METRIC_TITLES if key in metrics["valid"]]
    contenders = {manifest["model"]: metrics, "popularity": metrics["popularity"]}
    rows = [
        [title, name, *(_figure(results[split].get(key)) for key in keys)]
        for split, title in SPLIT_TITLES.items()
        for name, results in contenders.items()
        if split in results
    ]
    titles = [METRIC_TITLES[key] for key in keys]
    print_table(["rows", "model", *titles], rows, text_columns=2)

    best, trained = metrics["best_epoch"], metrics["epochs"][-1]["number"]
    if trained:
        print(
            f"Best epoch: {best} of {trained}, at {metrics['samples_per_second']:,.0f} samples/s."
        )
    if not best:
        print(f"The weights are {manifest['training']['init_from']}'s, with room for new ids.")
    elif best == trained == manifest["training"]["epochs"]:
        print("That was the last epoch allowed, so a higher --epochs may give a better model.")
    if manifest["training"]["refit"]:
        print("The model was then refitted on all rows; the figures are from before that.")
    elif "refit" in metrics:
        print("It then went on to learn the held-out rows too; the figures are from before that.")
    if manifest["schema"]["repeats"] and "repeats" in metrics["valid"]:
        share = metrics["valid"]["repeats"]
        print(
            f"{share:.0%} of validation rows repeat an item, so lists include a user's own items."
        )
    if manifest["scores"] == "ranking":
        print("Negatives were sampled, so scores rank items but are not click probabilities.")
    if manifest["scores"] == "expected weight":
        print("Scores are odds: where positives are rare, a row's expected --weight.")
    if manifest["synthetic"]:
        print("This model learnt from a synthetic log. Pass --data FILE to train on your own.")


def print_comparison(manifests: Sequence[Manifest]) -> None:
    """In the order of their validation results, so that test rows play no part in the choice."""
    keys = COMPARED[manifests[0]["task"]]
    ranked = sorted(manifests, key=lambda each: -each["metrics"]["valid"][keys[0]])
    splits = [split for split in SPLIT_TITLES if split in ranked[0]["metrics"]]
    figures = [(split, key) for split in splits for key in keys]
    titles = [f"{SPLIT_TITLES[split]} {METRIC_TITLES[key]}" for split, key in figures]
    rows = [
        [
            each["model"],
            *(_figure(each["metrics"][split][key]) for split, key in figures),
            f"{each['metrics']['parameters']:,}",
            f"{each['metrics']['seconds']:.1f}",
        ]
        for each in ranked
    ]
    if ranked[0]["synthetic"]:
        print("These models learnt from a synthetic log. Pass --data FILE to train on your own.")
    print_table(["model", *titles, "parameters", "training seconds"], rows)


def _figure(value: float | None) -> str:
    return "-" if value is None else f"{value:.4f}"
