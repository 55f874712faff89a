"""What a step does to the weights: AdamW, and then a moving average."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from ctr_infer.layers.table import tables_of
from ctr_infer.models.model import Model
from ctr_infer.models.recipe import Recipe
from ctr_infer.training import process_group
from ctr_infer.training.optim.row_optimiser import RowOptimiser, in_huge_pages, is_large
from ctr_infer.training.weights import Tensors


class Optimiser:
    """Updates large tables row by row, and `dense`, which is every other parameter, whole."""

    def __init__(
        self, model: Model, recipe: Recipe, steps_per_epoch: float, continues: bool
    ) -> None:
        # On a whole table, a penalty would wipe out what an earlier run learnt of absent ids.
        by_rows = (t for t in tables_of(model) if is_large(t) or (continues and (t.l1 or t.l21)))
        large = {each.table: each for each in by_rows}
        for each in large:
            each.data = in_huge_pages(each.detach())
        # What is validated and kept: the model itself, or a moving average of its weights.
        self.kept = copy.deepcopy(model) if recipe.averaging else model
        self._window = recipe.averaging * steps_per_epoch
        self._steps = torch.zeros((), dtype=torch.int64)
        self._rate_at = recipe.rate_at
        rate, decay = recipe.learning_rate, recipe.weight_decay
        if recipe.most_decay_per_epoch is not None:
            decay = min(decay, recipe.most_decay_per_epoch / (rate * steps_per_epoch))

        pairs = zip(_learnt(model), _learnt(self.kept), strict=True)
        averages = {each: average.detach() for each, average in pairs if average is not each}
        self._large = [RowOptimiser(large[t], averages.pop(t, None), rate, decay) for t in large]
        self._averaged = list(averages.values()), list(averages)
        self.dense = [each for each in model.parameters() if each not in large]
        self._adam = _adam(self.dense, rate, decay)

    def state(self) -> Tensors:
        """Every tensor that it needs to carry on, besides the weights and their average."""
        parts = [*(self._adam.state[p] for p in self.dense), *(t.state() for t in self._large)]
        named = {f"{i}.{key}": each for i, part in enumerate(parts) for key, each in part.items()}
        return named | {"steps": self._steps}

    @contextmanager
    def epoch(self) -> Iterator[None]:
        """Steps are taken inside it. Outside, the model is an ordinary one, and up to date."""
        for each in self._large:
            each.table.reads = []
        try:
            yield
        finally:
            for each in self._large:
                each.table.reads = None
        for each in self._large:
            each.settle(int(self._steps))

    @torch.no_grad()
    def step(self) -> None:
        """Uses up the gradients."""
        step = int(self._steps.add_(1))
        # The window grows from one step, so that the random start is soon forgotten.
        share = 1 / max(1, min(self._window, step / 4))
        rate = self._rate_at(step)
        for group in self._adam.param_groups:
            group["lr"] = rate
        self._adam.step()
        self._adam.zero_grad()
        if self._averaged[0]:
            torch._foreach_lerp_(*self._averaged, share)
        for each, gradient in zip(self._large, self._row_gradients(), strict=True):
            each.rate = rate
            each.step(*gradient, step, share)

    def _row_gradients(self) -> list[tuple[Tensor, Tensor]]:
        own = [each.gradient() for each in self._large]
        if process_group.size() == 1 or not own:
            return own
        counts = torch.tensor([[len(rows) for rows, _ in own]])
        by_table = process_group.concatenate(counts, [1] * process_group.size()).T.tolist()
        return [each.averaged(*own[i], by_table[i]) for i, each in enumerate(self._large)]


def _learnt(model: Model) -> list[Tensor]:
    """Parameters, and running statistics."""
    stored = dict.fromkeys(model.state_dict(keep_vars=True).values())
    return [each for each in stored if each.is_floating_point()]


def _adam(parameters: list[Any], rate: float, decay: float) -> torch.optim.AdamW:
    """Leaves undecayed a lone number, such as the bias that holds the click rate."""
    groups: list[dict[str, Any]] = [
        {"params": [each for each in parameters if each.dim()]},
        {"params": [each for each in parameters if not each.dim()], "weight_decay": 0},
    ]
    adam = torch.optim.AdamW(groups, rate, weight_decay=decay, fused=True)
    for each in parameters:  # now and not at the first step, so that a checkpoint can fill it
        moments = {key: torch.zeros_like(each) for key in ("exp_avg", "exp_avg_sq")}
        adam.state[each] = {"step": each.new_zeros((), dtype=torch.float32), **moments}
    return adam
