from dataclasses import dataclass

from torch import Tensor

from ctr_infer.layers.batch import Batch
from ctr_infer.layers.sequence.attention import BilinearAttention, attention_pool
from ctr_infer.layers.sequence.sessions import (
    BidirectionalLSTM,
    SessionEncoder,
    newest_sessions,
    starts_after_pauses,
    starts_of_equal_runs,
)
from ctr_infer.models.sequence.model import SequenceModel, SequenceSettings
from ctr_infer.models.settings import setting
from ctr_infer.schema import Input, Schema


class DSIN(SequenceModel):
    """Deep Session Interest Network (Feng et al., 2019).

    Self-attention gives one interest for each session, and an LSTM relates the sessions. With no
    clock, the history is cut into runs of `session_size` events.
    """

    @dataclass(frozen=True)
    class Settings(SequenceSettings):
        sessions: int = setting(5, "how many of the newest sessions are read", least=1, below=65)
        session_size: int = setting(10, "newest events read from each session", least=1, below=257)
        pause_minutes: int = setting(30, "the pause that ends a session", least=1, below=10**9)
        heads: int = setting(2, "self-attention heads", least=1, below=65)

    def __init__(self, schema: Schema, settings: Settings) -> None:
        super().__init__(schema, settings)
        width = self.item_width
        self.encode = SessionEncoder(
            width, settings.sessions, settings.session_size, settings.heads
        )
        self.relate = BidirectionalLSTM(width)
        self.attend_interests = BilinearAttention(width, width)
        self.attend_states = BilinearAttention(width, width)
        self.add_head(0, 5 * width)

    @property
    def inputs(self) -> tuple[Input, ...]:
        times = self.schema.past_times
        return (*super().inputs, times) if times else super().inputs

    def forward(self, batch: Batch) -> Tensor:
        x, settings = self.embed(batch), self.settings
        if self.schema.past_times:
            times = x.steps.history[self.schema.past_times.column.name]
            starts = starts_after_pauses(times, 60 * settings.pause_minutes)
        else:
            starts = starts_of_equal_runs(x.length, x.history.shape[1], settings.session_size)
        events, present = newest_sessions(
            x.history, x.length, starts, settings.sessions, settings.session_size
        )
        q, count = x.candidates, present[:, :, 0].long().sum(1)
        interests = self.encode(events, present)  # [U, K, D]
        states = self.relate(interests, count)
        interest = attention_pool(self.attend_interests(interests, count, q), interests, count)
        state = attention_pool(self.attend_states(states, count, q), states, count)
        return self.logits(x, [], [q, interest, state, q * interest, q * state])
