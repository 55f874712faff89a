"""What the feature-interaction models have in common."""

import re
from dataclasses import dataclass

import torch
from torch import nn

from ctr_infer.errors import InputError
from ctr_infer.layers.correction import Correction
from ctr_infer.layers.fields import Fields, LinearTerm
from ctr_infer.layers.inputs.counts import Counts
from ctr_infer.layers.inputs.numbers import Scaling
from ctr_infer.layers.towers import Tasks, head_for
from ctr_infer.models.ranking import RankingModel
from ctr_infer.models.recipe import MLP_RECIPE
from ctr_infer.models.settings import Settings, setting
from ctr_infer.schema import Group, Input, Schema


def sizes(name: str, text: str) -> list[int]:
    """The numbers of a setting such as `256,128`."""
    members = re.split(r"\s*,\s*", text.strip("()[], "))
    if not all(re.fullmatch(r"[1-9][0-9]{0,3}", each) for each in members):
        raise InputError(
            f"The setting {name} must be sizes from 1 to 9999, like 64,32: not {text!r}."
        )
    return list(map(int, members))


@dataclass(frozen=True)
class TabularSettings(Settings):
    embedding_dim: int = setting(16, "width of each field's embedding", least=1, below=4097)
    numbers: Scaling = setting("log", "how a number becomes features")
    history: bool = setting(True, "in a log, pool each column of the history into a field")
    counts: bool = setting(True, "with a history, add how often it had the item, and its trend")
    user_id: bool = setting(True, "embed the user's id")
    clock: bool = setting(False, "embed the hour and weekday of the request")
    calibrate: bool = setting(True, "scale and shift the logits to fit the validation rows")


@dataclass(frozen=True)
class EmbeddingSettings(TabularSettings):
    dropout: float = setting(0.2, "share of embedding values dropped in training", below=1)


@dataclass(frozen=True)
class DeepSettings(EmbeddingSettings):
    dropout: float = setting(0.1, "share of embedding values dropped in training", below=1)
    hidden: str = setting("256,128", "widths of the MLP's layers")
    hidden_dropout: float = setting(0.0, "share of the MLP's units dropped in training", below=1)
    tasks: Tasks = setting("shared", "how the MLP serves several labels")


@dataclass(frozen=True)
class MLPSettings(DeepSettings):
    """For a model whose pairs are hindered by more than a little dropout."""

    dropout: float = setting(0.05, "share of embedding values dropped in training", below=1)


class TabularModel(RankingModel):
    """Sees each input as a field. Subclasses add `self.bias` to their logit."""

    embeds_everything = True
    recipe = MLP_RECIPE

    def __init__(self, schema: Schema, settings: TabularSettings) -> None:
        super().__init__(schema, settings)
        self.bias = nn.Parameter(torch.zeros(()))
        is_counted = schema.has_history and settings.history and settings.counts
        self.counts = Counts(schema) if is_counted else None
        is_funnel = getattr(settings, "tasks", None) == "esmm"
        correction = Correction(len(schema.outputs), is_funnel=is_funnel)
        self.correction = correction if settings.calibrate else None

    @property
    def inputs(self) -> tuple[Input, ...]:
        schema, settings = self.schema, self.settings
        optional = {schema.user: settings.user_id, schema.time: settings.clock}

        def is_read(each: Input) -> bool:
            if each.group == Group.HISTORY:
                return settings.history and each != schema.past_times
            return optional.get(each.column.name, True)

        return tuple(filter(is_read, schema.inputs()))

    def start_from(self, log_odds: float) -> None:
        nn.init.constant_(self.bias, log_odds)

    def make_fields(self, vectors_per_field: int = 1) -> Fields:
        width = self.settings.embedding_dim * vectors_per_field
        return Fields(self.inputs, width, self.settings.numbers, self.settings.dropout, self.counts)

    def make_linear(self) -> LinearTerm:
        return LinearTerm(self.inputs, self.settings.numbers, self.counts)

    def make_mlp(self, *widths: int) -> nn.Module:
        labels, settings = len(self.schema.outputs), self.settings
        hidden, dropout = sizes("hidden", settings.hidden), settings.hidden_dropout
        return head_for(labels, settings.tasks, widths, hidden, dropout=dropout, bias=False)
