"""SDM's view of the latest session: an LSTM, then self-attention over its states."""

import torch
from torch import Tensor, nn

from ctr_infer.layers.dropout import Dropout
from ctr_infer.layers.sequence.attention import MultiHeadAttention


class SessionLSTM(nn.Module):
    """`torch.nn.LSTM` over a few steps of fixed number, which may start with padding."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.read, self.recur = nn.Linear(inputs, 4 * width), nn.Linear(width, 4 * width, False)

    def forward(self, events: Tensor, present: Tensor) -> Tensor:
        """`[U, S, *]` and `[U, S]` give `[U, S, D]`, with zeros before the first event."""
        states: list[Tensor] = []
        memory, width = events.new_zeros(()), self.recur.in_features
        steps = zip(self.read(events).unbind(1), present.to(events.dtype).split(1, 1), strict=True)
        for x, mask in steps:
            gates, proposal = (x + self.recur(states[-1]) if states else x).split(3 * width, 1)
            write, keep, show = gates.sigmoid().split(width, 1)
            memory = (keep * memory + write * proposal.tanh()) * mask
            states.append(show * memory.tanh())
        return torch.stack(states, 1)


class CausalBlock(MultiHeadAttention):
    """Each step looks back at those before it; then a residual and layer norm."""

    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__(width, heads)
        self.dropout, self.norm = Dropout(dropout), nn.LayerNorm(width)

    def forward(self, x: Tensor, present: Tensor) -> Tensor:
        """`[U, S, D]` and `[U, S]` give `[U, S, D]`."""
        order = torch.arange(x.shape[1], device=x.device)
        visible = present[:, None, None] & (order <= order.unsqueeze(1))
        return self.norm(x + self.dropout(self.attend(x, visible)))
