"""Crossed features: a weight for each combination of the values of some categories."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ctr_infer.layers.batch import Batch
from ctr_infer.layers.inputs.ids import CategoryRows
from ctr_infer.layers.table import Table
from ctr_infer.schema import Column


class CrossedFeatures(nn.Module):
    """The sum of the crosses' weights, `[U, N]`.

    Every id has a random code, and a combination hashes to the sum of its codes. That needs no
    hash operator, and no integer above 32 bits, which some runtimes lack.
    """

    codes: Tensor
    members: Tensor

    def __init__(self, crosses: Sequence[Sequence[Column]], buckets: int) -> None:
        super().__init__()
        columns = list(dict.fromkeys(each for cross in crosses for each in cross))
        self.columns, self.rows, self.buckets = columns, CategoryRows(columns), buckets
        self.register_buffer("codes", torch.randint(buckets, (self.rows.count,)))
        # A cross that is shorter than the longest repeats its last member.
        order = max(map(len, crosses))
        places = [[columns.index(each) for each in cross] for cross in crosses]
        members = torch.tensor([each + each[-1:] * (order - len(each)) for each in places])
        self.register_buffer("members", members, persistent=False)
        self.weights = Table(nn.Parameter(torch.zeros(buckets, 1)))

    def forward(self, batch: Batch) -> Tensor:
        codes = self.codes[self.rows(self._side_by_side(batch))]
        places = (member.expand(*codes.shape[:2], -1) for member in self.members.unbind(1))
        buckets, *others = (codes.gather(2, place) for place in places)
        for code in others:  # OpenVINO rounds a sum along an axis, and a remainder, to 24 bits
            buckets = buckets + code
            buckets = buckets - (buckets >= self.buckets) * self.buckets
        # Scaled so that hundreds of crosses do not learn hundreds of times faster than one.
        return self.weights.lookup(buckets).sum((2, 3)) / len(self.members) ** 0.5

    def _side_by_side(self, batch: Batch) -> dict[str, Tensor]:
        shape = next(iter(batch.candidate.values())).shape[:2]
        values = {**batch.profile, **batch.candidate}
        return {each.name: values[each.name].expand(shape) for each in self.columns}
