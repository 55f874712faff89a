"""The models and their settings, as `--help` and `--list` show them."""

import inspect
import re
import sys
from collections.abc import Sequence
from pathlib import Path

# Importing the models takes seconds, so `tools/refresh-docs reference` keeps a copy of their text.
STORED = Path(__file__).with_name("models.txt")


def settings_help(arguments: Sequence[str] | None) -> str:
    """For the end of `--help`: the settings of the models that `arguments` name."""
    line = " ".join(sys.argv[1:] if arguments is None else arguments)
    named = {x for each in re.findall(r"--model[ =](\S+)", line) for x in each.split(",")}
    paragraphs = zip(model_names(), model_list().split("\n\n"), strict=True)
    if own := [f"\b\n{text}" for name, text in paragraphs if name in named]:  # \b: keep the lines
        return "\n\n".join(["What --set can change:", *own])
    return f"Models: {', '.join(model_names())}. For one's settings, give --model NAME --help."


def model_names() -> list[str]:
    return [paragraph.partition(":")[0] for paragraph in model_list().split("\n\n")]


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
