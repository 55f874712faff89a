"""One picture of a run: did it learn, did it overfit, and can its scores be believed."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ctr_infer.training.loop import Epoch
from ctr_infer.training.metrics import Predictions

TRAINING, VALIDATION, GUIDE = "tab:orange", "tab:blue", "grey"


def draw_training(
    path: Path,
    title: str,
    epochs: Sequence[Epoch],
    best: Epoch,
    popularity_auc: float | None,
    valid: Predictions,
) -> None:
    figure = Figure(figsize=(12, 3.8), layout="constrained")
    figure.suptitle(title)
    loss, auc, calibration = figure.subplots(1, 3)
    numbers = [epoch.number for epoch in epochs]

    loss.set_title("Log loss")
    loss.plot(numbers, [each.train_logloss for each in epochs], "o-", c=TRAINING, label="training")
    losses = [each.valid["logloss"] for each in epochs]
    loss.plot(numbers, losses, "o-", c=VALIDATION, label="validation")

    auc.set_title("Validation AUC")
    auc.plot(numbers, [each.valid["auc"] for each in epochs], "o-", c=VALIDATION, label="model")
    if popularity_auc is not None:
        auc.axhline(popularity_auc, c=GUIDE, linestyle="--", label="popularity")

    for axes in (loss, auc):
        axes.axvline(best.number, c=GUIDE, linestyle=":", label="best epoch")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.set_xlabel("epoch")

    predicted, observed = valid.calibration()
    top = max(predicted.max(), observed.max())
    calibration.set(title="Calibration", xlabel="mean score", ylabel="share of positives")
    calibration.plot(predicted, observed, "o-", c=VALIDATION, label="tenths of validation rows")
    calibration.plot([0, top], [0, top], c=GUIDE, linestyle="--", label="ideal")

    for axes in figure.axes:
        axes.grid(alpha=0.25)
        axes.legend()
    figure.savefig(path, dpi=120)
