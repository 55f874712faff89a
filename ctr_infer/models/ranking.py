"""What every ranking model is: a function from a batch to one logit per candidate and label."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

from torch import Tensor

from ctr_infer.errors import InputError
from ctr_infer.layers.batch import Batch, ItemSampler
from ctr_infer.layers.correction import Correction
from ctr_infer.layers.table import or_unknown
from ctr_infer.layers.towers import Towers
from ctr_infer.models.model import Model
from ctr_infer.models.probe import inputs_read
from ctr_infer.schema import Group, Input, Task

Logits = Tensor | Mapping[str, Tensor]
"""`[U, N]` for each label, by its name. With one label, the tensor alone will do.

`Towers` give them all as `[L, U, N]`.
"""

Losses = dict[str, Tensor]


class RankingModel(Model):
    """Subclasses implement `forward`, which gives each candidate's logit."""

    task = Task.RANKING
    scores_expected_weight: ClassVar[bool] = False  # if so, only positives are weighted
    # If so, nothing but `FieldEmbedding` reads a column. It names them, and takes any index.
    embeds_everything: ClassVar[bool] = False

    @property
    def inputs(self) -> tuple[Input, ...]:
        """The inputs that `forward` reads. It is run to find them, so `__init__` cannot ask."""
        read = () if self.embeds_everything else inputs_read(self, self.schema.inputs())
        return tuple(dict.fromkeys([*super().inputs, *read]))

    def __call__(self, batch: Batch, *others: Any, **named: Any) -> Any:
        """`forward` sees any index outside its column as "unknown", and so may use any table.

        Its history holds only positives. Any skips are among the batch's `impressions`.
        """
        batch = batch.without_skips(self.schema.skips)
        if not self.embeds_everything:
            groups: dict[str, Any] = {group.value: dict(getattr(batch, group)) for group in Group}
            for each in self.schema.inputs():
                values, column = groups[each.group], each.column
                has_ids = column.kind.has_vocabulary and column.name in values
                if has_ids and not values[column.name].is_floating_point():
                    values[column.name] = or_unknown(values[column.name], column.size - 1)
            batch = replace(batch, **groups)
        return super().__call__(batch, *others, **named)

    @property
    def outputs(self) -> tuple[str, ...]:
        return tuple(self.schema.outputs.values())

    def start_from(self, log_odds: float) -> None:
        """Is told, before training, the one logit that best fits all training rows."""

    def start_from_each(self, log_odds: Sequence[float]) -> None:
        """The same for every label. By default a model of your own is told only the first's."""
        if towers := self.part(Towers):
            towers.start_from(log_odds)
        self.start_from(0.0 if towers else log_odds[0])

    def part[T](self, kind: type[T]) -> T | None:
        """Its own layer of that type, if it has one."""
        return next((each for each in self.children() if isinstance(each, kind)), None)

    def forward(self, batch: Batch) -> Logits:
        raise NotImplementedError

    def training_step(self, batch: Batch, sample_items: ItemSampler) -> tuple[Logits, Losses]:
        """The logits, and by name any scalars that the model adds to the loss."""
        return self(batch), {}

    def by_label(self, logits: Logits) -> dict[str, Tensor]:
        """Outside training, with any `Correction` of each label's logit."""
        towers, correction = self.part(Towers), self.part(Correction)
        if isinstance(logits, Mapping):
            each = [logits[label] for label in self.schema.outputs]
        elif towers is None and len(self.schema.outputs) > 1:
            raise InputError(
                f"{type(self).__name__} predicts one label. Give one --label, or choose a model "
                "that ends in an MLP, such as deepfm or dien."
            )
        else:
            each = towers.of_all_rows(logits) if towers else [logits]
        if correction and correction.has_one_term and not self.training:
            each = correction(each)
        return dict(zip(self.schema.outputs, each, strict=True))

    def scores(self, batch: Batch) -> dict[str, Tensor]:
        """`[U, N]` for each label: the sigmoid of its logits."""
        return {label: each.sigmoid() for label, each in self.by_label(self(batch)).items()}

    def score(self, batch: Batch) -> Tensor:
        """The first label's scores."""
        return next(iter(self.scores(batch).values()))

    def infer(self, batch: Batch) -> dict[str, Tensor]:
        # A model of one label may override `score` alone.
        scores = self.scores(batch).values() if self.outputs[1:] else [self.score(batch)]
        return dict(zip(self.outputs, scores, strict=True))
