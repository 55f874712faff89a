from dataclasses import dataclass
from typing import Literal

from torch import Tensor, nn

from ctr_infer.layers.batch import Batch, ItemSampler
from ctr_infer.layers.inputs.behaviour import Behaviour
from ctr_infer.layers.inputs.steps import at_places
from ctr_infer.layers.sequence.next_item import (
    InnerProductLoss,
    NetworkLoss,
    SoftmaxLoss,
    steps_with_a_next,
)
from ctr_infer.layers.sequence.recurrent import GRU, InterestEvolution
from ctr_infer.models.ranking import Losses
from ctr_infer.models.sequence.base import BaseSettings
from ctr_infer.models.sequence.model import SequenceModel
from ctr_infer.models.settings import setting
from ctr_infer.ops.recurrence import Cell
from ctr_infer.schema import Schema

_AUXILIARY = {"softmax": SoftmaxLoss, "inner": InnerProductLoss, "net": NetworkLoss}
_AUXILIARY_STEPS = 3  # at most, on average, for each user of a batch


class DIEN(SequenceModel):
    """Deep Interest Evolution Network (Zhou et al., 2019).

    A GRU extracts an interest from each step of the history, and a second recurrence follows the
    interests that bear on each candidate.
    """

    @dataclass(frozen=True)
    class Settings(BaseSettings):
        cell: Cell = setting("augru", "how interest evolves")
        attention: Literal["bilinear", "mlp"] = setting(
            "bilinear", "the paper's, or its authors' code's"
        )
        search: int = setting(0, "steps that each candidate evolves over; 0 for all", below=2**31)
        auxiliary: Literal["softmax", "inner", "net", "none"] = setting(
            "softmax", "the next-item loss"
        )
        alpha: float = setting(2.0, "weight of the auxiliary loss")
        hidden_size: int = setting(0, "width of both recurrent layers; 0 for an item's", below=4097)

    @classmethod
    def defaults_for(cls, schema: Schema) -> dict[str, object]:
        """Real negatives teach more than the next item does, whose loss would drown theirs."""
        return super().defaults_for(schema) | ({"auxiliary": "none"} if schema.rates else {})

    def __init__(self, schema: Schema, settings: Settings) -> None:
        super().__init__(schema, settings)
        width = self.item_width
        hidden = settings.hidden_size or width
        self.extract = GRU(width, hidden)
        self.evolve = InterestEvolution(
            hidden,
            hidden,
            width,
            cell=settings.cell,
            attention=settings.attention,
            search=settings.search,
        )
        self.as_interest = (
            nn.Identity() if hidden == width else nn.Linear(width, hidden, bias=False)
        )
        self.add_head(width, 2 * width + 2 * hidden)
        loss = _AUXILIARY.get(settings.auxiliary)
        self.auxiliary = loss(hidden, width) if loss else None

    def forward(self, batch: Batch) -> Tensor:
        x = self.embed(batch)
        return self._rank(x, self.extract(x.history, x.length))

    def training_step(self, batch: Batch, sample_items: ItemSampler) -> tuple[Tensor, Losses]:
        x = self.embed(batch)
        interests = self.extract(x.history, x.length)
        loss = self._next_item_loss(x, interests, sample_items)
        return self._rank(x, interests), {"next item": self.settings.alpha * loss}

    def _rank(self, x: Behaviour, interests: Tensor) -> Tensor:
        q, pooled = x.candidates, x.pooled(self.settings.pooling)
        h = self.evolve(interests, x.length, q)
        return self.logits(x, [pooled], [q, q * pooled, h, h * self.as_interest(q)])

    def _next_item_loss(self, x: Behaviour, interests: Tensor, sample_items: ItemSampler) -> Tensor:
        if self.auxiliary is None:
            return interests.new_zeros(())
        places = steps_with_a_next(x.steps.mask, _AUXILIARY_STEPS * len(interests))
        if len(places) == 0:
            return interests.new_zeros(())
        states = interests.flatten(0, 1).index_select(0, places)
        following = self.embed.item(at_places(x.steps.history, places + 1))
        noise = self.embed.item(sample_items(self.auxiliary.noise_count(len(places))))
        # A GPU draws steps even from a batch that has none.
        return self.auxiliary(states, following, noise) * x.steps.mask[:, 1].any()
