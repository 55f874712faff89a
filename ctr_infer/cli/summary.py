"""What the commands print about a finished run or bundle."""

from collections.abc import Iterator, Mapping, Sequence

from ctr_infer.cli.ending import describe_ending
from ctr_infer.cli.terminal import print_table
from ctr_infer.evaluation.metrics import (
    BASELINE_TITLES,
    LIST_METRICS,
    METRIC_TITLES,
    MODEL,
    OWN,
    REQUEST_METRICS,
    ROW_METRICS,
    SPLIT_TITLES,
    Metrics,
)
from ctr_infer.storage.manifest import Manifest


def print_summary(manifest: Manifest) -> None:
    metrics = manifest["metrics"]
    for keys in map(list, (LIST_METRICS, ROW_METRICS | REQUEST_METRICS)):
        if keys[0] in metrics["valid"]:
            _print_figures(manifest, keys)
    for line in (*_verdicts(manifest), *_rates(manifest)):
        print(line)

    best, trained = metrics["best_epoch"], metrics["epochs"][-1]["number"]
    if trained:
        print(
            f"Best epoch: {best} of {trained}, at {metrics['samples_per_second']:,.0f} samples/s."
        )
    if best and best == trained == manifest["training"]["epochs"]:
        print("That was the last epoch allowed, so a higher --epochs may give a better model.")
    for line in describe_ending(manifest):
        print(line)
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
    first = manifests[0]["metrics"]
    keys = [key for key in ("hr@10", "auc", "logloss", "ndcg@10") if key in first["valid"]][:2]
    ranked = sorted(manifests, key=lambda each: -each["metrics"]["valid"][keys[0]])
    splits = [split for split in SPLIT_TITLES if split in first]
    labels = _labels(first["valid"])

    def figures(results: Mapping[str, Metrics], label: str) -> list[str]:
        return [_figure(_of(results[split], label).get(key)) for split in splits for key in keys]

    rows = []
    for label in labels:
        lead = [label] if label else []
        for name, title in BASELINE_TITLES.items():
            results = {split: _baselines(first, split).get(name, {}) for split in splits}
            if keys[0] in _of(results["valid"], label):
                rows.append([*lead, title, *figures(results, label), "-", "-"])
        for each in ranked:
            own = each["metrics"]
            costs = f"{own['parameters']:,}", f"{own['seconds']:.1f}"
            rows.append([*lead, each["model"], *figures(own, label), *costs])
    if ranked[0]["synthetic"]:
        print("These models learnt from a synthetic log. Pass --data FILE to train on your own.")
    if losers := [each["model"] for each in ranked if any(_verdicts(each))]:
        print(f"Counting does better than {', '.join(losers)}.")
    leads = ["label", "model"] if any(labels) else ["model"]
    titles = [f"{split} {METRIC_TITLES[key]}" for split in splits for key in keys]
    print_table([*leads, *titles, "parameters", "seconds"], rows, text_columns=len(leads))


def _print_figures(manifest: Manifest, keys: Sequence[str]) -> None:
    metrics, rows = manifest["metrics"], []
    keys = [key for key in keys if key not in REQUEST_METRICS or metrics["valid"].get(key)]
    are_rows = keys[0] in ROW_METRICS
    labels = _labels(metrics["valid"]) if are_rows else [""]
    for split in filter(metrics.get, SPLIT_TITLES):
        title, baselines = SPLIT_TITLES[split], _baselines(metrics, split)
        # In a very large split, counting is measured on a sample, and the model on that too.
        sample = f"{title} sample" if MODEL in baselines and are_rows else title
        contenders = [(title, manifest["model"], metrics[split])] + [
            (sample, BASELINE_TITLES.get(name), figures)
            for name, figures in baselines.items()
            if name != OWN or manifest["schema"]["repeats"]
        ]
        rows += [
            [where, *filter(None, [label]), name or manifest["model"]]
            + [_figure(_of(figures, label).get(key)) for key in keys]
            for label in labels
            for where, name, figures in contenders
            if keys[0] in _of(figures, label)
        ]
    leads = ["rows", "label", "model"] if any(labels) else ["rows", "model"]
    print_table([*leads, *(METRIC_TITLES[key] for key in keys)], rows, text_columns=len(leads))


def _verdicts(manifest: Manifest) -> Iterator[str]:
    """A sentence for each headline figure in which counting is ahead, on the latest rows."""
    metrics = manifest["metrics"]
    split = _latest(metrics)
    baselines = _baselines(metrics, split)
    own = metrics[split] | baselines.pop(MODEL, {})
    for key, label in [("hr@10", ""), *(("auc", label) for label in _labels(own))]:
        figures = {name: _of(each, label).get(key) or 0 for name, each in baselines.items()}
        mine, best = _of(own, label).get(key), max(figures, key=figures.__getitem__, default="")
        if best and mine is not None and figures[best] > mine:
            what = f"{SPLIT_TITLES[split]} {METRIC_TITLES[key]}" + f" of {label}" * bool(label)
            yield (
                f"The model loses to counting: its {what} is {mine:.4f}, against "
                f"{figures[best]:.4f} for {BASELINE_TITLES[best]}."
            )


def _rates(manifest: Manifest) -> Iterator[str]:
    """The mean probability against the share of positives, for each label."""
    metrics = manifest["metrics"]
    split = _latest(metrics)
    if manifest["scores"] != "probability" or "predicted_rate" not in metrics[split]:
        return
    shipped = list(metrics.get("refit", {}).get("labels", {}).values())
    for place, label in enumerate(_labels(metrics[split])):
        found = {f"on {SPLIT_TITLES[split]} rows": _of(metrics[split], label)}
        found |= {"as shipped, on training rows": shipped[place]} if shipped else {}
        pairs = (
            f"{x['predicted_rate']:.4f}/{x['observed_rate']:.4f} {k}" for k, x in found.items()
        )
        yield f"Predicted/observed {label or 'rate'}: {'; '.join(pairs)}."


def _latest(metrics: Metrics) -> str:
    return "test" if "test" in metrics else "valid"


def _baselines(metrics: Metrics, split: str) -> dict[str, Metrics]:
    popularity = {"popularity": metrics["popularity"][split]} if metrics["popularity"] else {}
    return popularity | metrics.get("counting", {}).get(split, {})


def _labels(figures: Metrics) -> list[str]:
    """Their names, or one empty name if there is nothing to tell apart."""
    return list(figures.get("labels", [""]))


def _of(figures: Metrics, label: str) -> Metrics:
    return figures.get("labels", {}).get(label, {}) if label else figures


def _figure(value: float | None) -> str:
    return "-" if value is None else f"{value:.4f}"
