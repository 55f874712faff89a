"""Cuts a history into sessions, and encodes each (Feng et al., 2019)."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from ctr_infer.layers.sequence.attention import MultiHeadAttention
from ctr_infer.ops.masking import count_true, real_steps
from ctr_infer.schema import NO_TIME


def starts_after_pauses(times: Tensor, pause: int) -> Tensor:
    """`[U, T]`, true where `pause` seconds or more have passed since the step before."""
    # onnxruntime would pad integers on the CPU, and then could not capture the graph.
    no_time = times.new_full((times.shape[0], 1), NO_TIME)
    before = torch.cat([no_time, times], 1)[:, : times.shape[1]]
    known = (times != NO_TIME) & (before != NO_TIME)
    return times.where(known, 0) - before.where(known, 0) >= pause


def starts_of_equal_runs(lengths: Tensor, steps: int, size: int) -> Tensor:
    """`[U, T]`, true where a run of `size` steps starts, counting back from the newest."""
    mask = real_steps(lengths, steps)
    return (count_true(mask) - torch.arange(steps, device=mask.device)) % size == 0


def newest_sessions(
    history: Tensor, lengths: Tensor, starts: Tensor, count: int, size: int
) -> tuple[Tensor, Tensor]:
    """The last `size` events of each of the last `count` sessions, oldest first.

    Returns them as `[U, count, size, D]`, and a mask `[U, count, size]` of those that exist.
    """
    users, steps, width = history.shape
    device = history.device
    mask = real_steps(lengths, steps)
    session = ((starts | (torch.arange(steps, device=device) == 0)) & mask).long()
    first = (count_true(session) - count).clamp(min=0)
    # edges[k] counts the events up to the end of session first + k, and sessions count from 1.
    wanted = first + torch.arange(count + 1, device=device)
    edges = count_true((session.cumsum(1).unsqueeze(1) <= wanted.unsqueeze(2)) & mask.unsqueeze(1))
    begin, end = torch.maximum(edges[:, :-1], edges[:, 1:] - size), edges[:, 1:]
    places = begin + torch.arange(size, device=device)
    present = places < end
    # Absent events read an added step of zeros, which exists even when T is 0.
    padded = functional.pad(history, (0, 0, 1, 0)).view(-1, width)
    user_starts = torch.arange(users, device=device)[:, None, None] * (steps + 1)
    return functional.embedding((places + 1).where(present, 0) + user_starts, padded), present


class SessionEncoder(MultiHeadAttention):
    """Bias encoding, one Transformer block within each session, and a mean over its events."""

    def __init__(self, width: int, count: int, size: int, heads: int) -> None:
        super().__init__(width, heads)
        self.session_bias = nn.Parameter(torch.zeros(count, 1, 1))
        self.position_bias = nn.Parameter(torch.zeros(size, 1))
        self.unit_bias = nn.Parameter(torch.zeros(width))
        self.feed_forward = nn.Sequential(
            nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width)
        )

    def forward(self, events: Tensor, present: Tensor) -> Tensor:
        """`[U, K, L, D]` and `[U, K, L]` give `[U, K, D]`."""
        x = events + (self.session_bias + self.position_bias + self.unit_bias)
        x = x + self.attend(x, present[:, :, None, None])
        x = x + self.feed_forward(x)
        weights = present.to(x.dtype).unsqueeze(3)
        return (x * weights).sum(2) / weights.sum(2).clamp(min=1)


class BidirectionalLSTM(nn.Module):
    """The sum of a forward and a backward LSTM's states, over a few steps of fixed number."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.ahead, self.back = nn.LSTMCell(width, width), nn.LSTMCell(width, width)

    def forward(self, sequence: Tensor, lengths: Tensor) -> Tensor:
        """`[U, K, D]` and `[U]` give `[U, K, D]`."""
        mask = real_steps(lengths, sequence.shape[1]).unsqueeze(2)
        steps = list(zip(sequence.unbind(1), mask.unbind(1), strict=True))
        ahead, back = _run(self.ahead, steps), _run(self.back, steps[::-1])
        return torch.stack(ahead, 1) + torch.stack(back[::-1], 1)


def _run(cell: nn.LSTMCell, steps: list[tuple[Tensor, Tensor]]) -> list[Tensor]:
    state = memory = torch.zeros_like(steps[0][0])
    states = []
    for x, mask in steps:
        # Padding leaves zeros, from which the backward direction starts at a user's last step.
        state, memory = (each.where(mask, 0) for each in cell(x, (state, memory)))
        states.append(state)
    return states
