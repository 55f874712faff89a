"""SDM's view of the latest session: an LSTM, then self-attention over its states."""

import torch
from torch import Tensor, nn

from ctr_infer.layers.dropout import Dropout
from ctr_infer.ops.masking import masked_softmax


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
        for x, real in steps:
            gates, proposal = (x + self.recur(states[-1]) if states else x).split(3 * width, 1)
            write, keep, show = gates.sigmoid().split(width, 1)
            memory = (keep * memory + write * proposal.tanh()) * real
            states.append(show * memory.tanh())
        return torch.stack(states, 1)


class SelfAttention(nn.Module):
    """Several heads, each step looking back at those before it; then a residual and layer norm."""

    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.heads, self.head_width = heads, -(-width // heads)
        self.project = nn.Linear(width, 3 * heads * self.head_width, bias=False)
        self.mix = nn.Linear(heads * self.head_width, width)
        self.dropout, self.norm = Dropout(dropout), nn.LayerNorm(width)

    def forward(self, x: Tensor, present: Tensor) -> Tensor:
        """`[U, S, D]` and `[U, S]` give `[U, S, D]`."""
        heads = self.project(x).unflatten(2, (3 * self.heads, self.head_width)).transpose(1, 2)
        queries, keys, values = heads.chunk(3, 1)  # each [U, heads, S, head_width]
        order = torch.arange(x.shape[1], device=x.device)
        visible = present[:, None, None] & (order <= order.unsqueeze(1))
        attended = masked_softmax(queries @ keys.mT * self.head_width**-0.5, visible) @ values
        return self.norm(x + self.dropout(self.mix(attended.transpose(1, 2).flatten(2))))
