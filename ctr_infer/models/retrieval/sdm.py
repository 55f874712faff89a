from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from ctr_infer.errors import InputError
from ctr_infer.layers.batch import Batch
from ctr_infer.layers.inputs.groups import sum_of_fields
from ctr_infer.layers.inputs.steps import Steps
from ctr_infer.layers.sequence.sessions import starts_after_pauses
from ctr_infer.layers.sequence.short_term import CausalBlock, SessionLSTM
from ctr_infer.models.retrieval.embedded import NextItemModel, NextItemSettings
from ctr_infer.models.settings import setting
from ctr_infer.ops.masking import count_true, masked_softmax
from ctr_infer.schema import Input, Schema

DROPOUT = 0.2


class SDM(NextItemModel):
    """The latest session, gated with earlier behaviour (Lv et al., 2019)."""

    @dataclass(frozen=True)
    class Settings(NextItemSettings):
        user_attention: bool = setting(
            True, "pool the session by the profile, or take its last step"
        )
        long_term: bool = setting(True, "gate in what came before the session")
        targets: int = setting(1, "train on any of the next so many events", least=1, below=101)
        session_size: int = setting(5, "the most events in the session", least=1, below=101)
        pause: int = setting(1800, "seconds without an event that end a session", least=1)
        heads: int = setting(2, "of self-attention", least=1, below=65)

    recipe = replace(NextItemModel.recipe, batch_size=1024, averaging=3)

    def __init__(self, schema: Schema, settings: Settings) -> None:
        personal = settings.user_attention or settings.long_term
        super().__init__(schema, settings, personal=personal)
        if settings.targets > 1 and not schema.layout.is_log:
            raise InputError("targets above 1 needs a log: samples do not say what came later.")
        width, self.horizon = self.width, settings.targets
        self.describe = (
            nn.Linear(self.profile.width, width, bias=False) if self.profile.width else None
        )
        self.anyone = nn.Parameter(torch.zeros(1, width), requires_grad=personal)
        self.norm = nn.LayerNorm(self.past_width)
        self.lstm = SessionLSTM(self.past_width, width)
        # By which attention can tell the newest step, even for a user with no profile.
        self.position = nn.Parameter(torch.zeros(settings.session_size, width))
        self.relate = CausalBlock(width, settings.heads, DROPOUT)
        if settings.long_term:
            self.combine, self.gate = nn.Linear(self.past_width, width), nn.Linear(3 * width, width)

    @property
    def inputs(self) -> tuple[Input, ...]:
        return (*super().inputs, *filter(None, [self.schema.past_times]))

    def forward(self, batch: Batch) -> Tensor:
        steps, events = self.embed_history(batch)
        events = self.norm(events)
        user = self.anyone.expand(steps.lengths.shape[0], -1)
        if self.describe:
            user = user + self.describe(*self.embed_profile(batch))
        recent = self._session_length(steps)
        short = self._short_term(steps.newest(events, self.settings.session_size), recent, user)
        if not self.settings.long_term:
            return short
        long = self._long_term(steps, events, steps.lengths - recent, user)
        gate = self.gate(torch.cat([user, short, long], 1)).sigmoid()
        return gate * short + (1 - gate) * long

    def _session_length(self, steps: Steps) -> Tensor:
        """`[U]`. With no clock, the last few events are the session."""
        within = steps.mask
        if times := self.schema.past_times:
            starts = starts_after_pauses(steps.history[times.column.name], self.settings.pause)
            starts = (starts & steps.mask).long()
            within = within & (starts.cumsum(1) == count_true(starts))
        return count_true(within).squeeze(1).clamp(max=self.settings.session_size)

    def _short_term(self, events: Tensor, length: Tensor, user: Tensor) -> Tensor:
        """An empty session is one event of zeros, so that it too has a learnt result."""
        size = self.settings.session_size
        present = torch.arange(size, device=length.device) >= size - length.clamp(min=1)[:, None]
        states = self.lstm(events, present) + self.position
        if self.settings.residual:
            states = states + sum_of_fields(events, self.width) / 2
        states = self.relate(states, present)
        if not self.settings.user_attention:
            return states[:, -1]
        return (masked_softmax(user.unsqueeze(1) @ states.mT, present.unsqueeze(1)) @ states)[:, 0]

    def _long_term(self, steps: Steps, events: Tensor, older: Tensor, user: Tensor) -> Tensor:
        fields = events.split(self.width, events.dim() - 1)
        pooled = torch.cat([steps.attend(field, user, older) for field in fields], 1)
        long = self.combine(pooled)
        return (long + sum_of_fields(pooled, self.width) if self.settings.residual else long).tanh()
