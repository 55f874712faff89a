"""What the ways of serving several labels are each good for."""

import torch
from torch.nn.functional import binary_cross_entropy_with_logits as log_loss

from ctr_infer.layers.towers import head_for


def held_out_loss(tasks, seed):
    """Each of two labels turns on six inputs of its own, and the last hidden layer is narrow."""
    torch.manual_seed(seed)
    x = torch.randn(12_000, 1, 12)
    own = x.unflatten(2, (2, 6)).permute(3, 2, 0, 1)  # [6, L, U, N]
    y = (own[0] * own[1] + own[2] * own[3] + (2 * own[4]).sin() + own[5].abs() > 0.8).float()
    head = head_for(2, tasks, [12], [12])
    optimiser = torch.optim.Adam(head.parameters(), 0.02)
    for rows in torch.randint(10_000, (400, 256)):
        optimiser.zero_grad()
        log_loss(head([x[rows]]), y[:, rows]).backward()
        optimiser.step()
    return log_loss(head([x[10_000:]]), y[:, 10_000:]).item()


def test_mmoe_beats_shared_towers_on_unrelated_labels():
    for seed in range(2):
        assert held_out_loss("mmoe", seed) < held_out_loss("shared", seed) - 0.01
