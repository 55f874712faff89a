"""The models and their settings, as `--help` and `--list` show them."""

import inspect
import sys
from pathlib import Path

# Importing the models takes seconds, so `tools/refresh-docs reference` keeps a copy of their text.
STORED = Path(__file__).with_name("models.txt")


def settings_help() -> str:
    """Every model with its settings, for the end of `--help`."""
    paragraphs = [f"\b\n{each}" for each in model_list().split("\n\n")]  # \b: keep the line breaks
    return "\n\n".join(["Models, and what --set can change in each:", *paragraphs])


def model_list() -> str:
    """A program that has registered a model of its own has imported the others too."""
    return describe_models() if "ctr_infer.models" in sys.modules else STORED.read_text("utf-8")


def describe_models() -> str:
    """A paragraph for each model: what it is, how it is trained, and its settings."""
    from ctr_infer.models import MODELS

    paragraphs = []
    for name, model in MODELS.items():
        summary, recipe = (inspect.getdoc(model) or "").partition("\n")[0], model.recipe
        training = (
            f"  --epochs {recipe.epochs} --patience {recipe.patience} "
            f"--batch-size {recipe.batch_size} --learning-rate {recipe.learning_rate}"
        )
        lines = [f"  {key}={default}: {text}" for key, default, text in model.Settings.describe()]
        paragraphs.append("\n".join([f"{name}: {summary}", training, *lines]))
    return "\n\n".join(paragraphs) + "\n"
