"""What the models of a behaviour sequence have in common."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import torch
from torch import Tensor, nn

from ctr_infer.layers.correction import Correction
from ctr_infer.layers.inputs.behaviour import Behaviour, BehaviourEmbedding
from ctr_infer.layers.inputs.counts import Counts
from ctr_infer.layers.towers import Tasks, head_for
from ctr_infer.models.ranking import RankingModel
from ctr_infer.models.recipe import SEQUENCE_RECIPE, USUAL_STEPS
from ctr_infer.models.retrieval.recent_items import RecentItems
from ctr_infer.models.settings import Settings, setting
from ctr_infer.schema import Layout, Role, Schema

WIDEST_ITEM, NARROWEST_FIELD = 54, 4  # by default, in a log of impressions
# There, rates say most of what ids can, and the rest is faint and soon overfitted.
IMPRESSIONS_SETTINGS = {"dropout": 0.1, "identity_dropout": 0.6}
IMPRESSIONS_RECIPE: dict[str, Any] = {
    "learning_rate": 5e-3,
    "batch_size": 512,
    "long_epoch": USUAL_STEPS,
}


@dataclass(frozen=True)
class SequenceSettings(Settings):
    dropout: float = setting(0.4, "share of embedding values dropped in training", below=1)
    identity_dropout: float = setting(
        0.0, "a further share, of the item's id and the user's fields", below=1
    )
    activation: Literal["dice", "prelu"] = setting("dice", "the head's activation")
    tasks: Tasks = setting("shared", "how the MLP serves several labels")
    user_id: bool = setting(False, "embed the user's id as well as their history")
    clock: bool = setting(False, "embed the hour and weekday of the request")
    counts: bool = setting(True, "add how often the user had the item, and its recent popularity")
    retrieval_dim: int = setting(
        64, "with no labels, width of the retrieval logit; 0 for random negatives", below=4097
    )
    calibrate: bool = setting(True, "weigh and shift the logits to fit the validation rows")


class SequenceModel(RankingModel):
    """Starts from `self.embed(batch)`, and ends in `self.logits(...)`.

    On a log without labels the head corrects the logit of a small `retriever`, and so can learn
    from the wrong items that the retriever likes best, which are what a shortlist is made of.
    """

    embeds_everything = True
    recipe = SEQUENCE_RECIPE

    @classmethod
    def defaults_for(cls, schema: Schema) -> dict[str, object]:
        """In a log of impressions, a wider item would only cost more."""
        if not schema.rates:
            return {}
        width = max(NARROWEST_FIELD, WIDEST_ITEM // max(1, len(schema.with_role(Role.ITEM))))
        return {**IMPRESSIONS_SETTINGS, "embedding_dim": min(width, cls.Settings.embedding_dim)}

    def __init__(self, schema: Schema, settings: SequenceSettings) -> None:
        super().__init__(schema, settings)
        self.require_history("a model such as deepfm")
        if schema.rates:
            self.recipe = replace(self.recipe, **IMPRESSIONS_RECIPE)
        optional = {schema.user: settings.user_id, schema.time: settings.clock}
        columns = schema.with_role(Role.USER, Role.CONTEXT)
        profile = [column for column in columns if optional.get(column.name, True)]
        self.embed = BehaviourEmbedding(
            schema, profile, settings.embedding_dim, settings.dropout, settings.identity_dropout
        )
        self.item_width = self.embed.item.width
        self.retriever: RecentItems | None = None
        if settings.retrieval_dim and settings.counts and schema.layout == Layout.EVENTS:
            self.retriever = RecentItems(schema, Settings(settings.retrieval_dim))
        self.counts = Counts(schema) if settings.counts else None
        plain = [1]
        if self.retriever and self.counts:
            plain = [1, 1, 0, 0] + [0] * self.counts.width  # for the terms in `logits`
            self.retriever.item_popularity = self.counts.popularity  # stored and read once
        correction = Correction(len(schema.outputs), plain, is_funnel=settings.tasks == "esmm")
        self.correction = correction if settings.calibrate else None
        # Rates are log odds, which belong in the logit as they are.
        self.by_rates: nn.Parameter | None = None
        if self.counts and schema.rates:
            self.by_rates = nn.Parameter(torch.zeros(self.counts.width, len(schema.outputs)))

    def add_head(self, user_width: int, candidate_width: int) -> None:
        """The widths are those of the parts that the model will pass to `logits`."""
        sides = self.embed.profile.width + user_width, self.embed.extras_width + candidate_width
        parts = [width for width in sides if width]
        # Counts stay out of batch norm, which would blow up one that is nearly always zero.
        counts = [self.counts.width] if self.counts else []
        labels, settings = len(self.schema.outputs), self.settings
        options = {"activation": settings.activation, "normalized": len(parts)}
        self.head = head_for(labels, settings.tasks, parts + counts, [200, 80], **options)

    def logits(self, x: Behaviour, user: list[Tensor], candidate: list[Tensor]) -> Tensor:
        """The head, on a model's own parts and every field that is no part of an item."""
        sides = [*x.profile, *user], [*x.extras, *candidate]
        counts = [self.counts(x.batch)] if self.counts else []
        logits = self.head([torch.cat(parts, 2) for parts in sides if parts] + counts)
        if self.by_rates is not None:
            linear = counts[0] @ self.by_rates
            logits = logits + (linear.permute(2, 0, 1) if logits.dim() == 3 else linear.squeeze(2))
        if self.retriever is None:
            return logits
        retrieved = x.batch.known.get("retrieval")
        if retrieved is None:
            retrieved = self.retriever.logits(x.batch)
        if self.training or not self.correction:  # the retriever knows only of new items
            return logits + retrieved.where(counts[0][:, :, 0] == 0, 0)
        head, retrieved = logits.unsqueeze(2), retrieved.unsqueeze(2)
        is_new = (counts[0][:, :, :1] == 0).to(head.dtype)
        return self.correction(
            [torch.cat([head, retrieved * is_new, retrieved, is_new, *counts], 2)]
        )[0]
