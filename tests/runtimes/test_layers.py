"""Layers on which a runtime goes wrong only with large tables, or with other settings."""

import copy

import numpy as np
import onnx_ir as ir
import torch

from ctr_infer.export.graph import module_to_onnx
from ctr_infer.export.passes.portable import make_portable
from ctr_infer.layers import GRU, InterestEvolution
from ctr_infer.layers.batch import Batch
from ctr_infer.layers.inputs.ids import CategoryRows
from ctr_infer.layers.interaction.hashed_crosses import CrossedFeatures
from ctr_infer.ops.counts import counts
from ctr_infer.ops.lookup import pool_by_age
from ctr_infer.ops.mean import mean_of_steps
from ctr_infer.schema import Column, Kind, Role

MANY = 2**25


class LargeTables(torch.nn.Module):
    """Shows the row that an index finds in a long table, and a cross's weight among millions."""

    def __init__(self):
        super().__init__()
        self.rows = CategoryRows([Column("id", Role.CANDIDATE, Kind.CATEGORY, MANY + 3)])
        columns = [Column(name, Role.CANDIDATE, Kind.CATEGORY, 50) for name in "abc"]
        self.crossed = CrossedFeatures([columns], MANY // 4)
        self.crossed.weights.table.data.uniform_()

    def forward(self, ids, small):
        batch = Batch.from_inputs({f"candidate.{name}": small for name in "abc"})
        return (self.rows({"id": ids}).squeeze(2) - MANY).clamp(min=-9) + self.crossed(batch)


def test_openvino_does_not_round_indices_to_float32(client_of, write_bundle):
    torch.manual_seed(0)
    near = np.resize([*range(MANY - 3, MANY + 5), 2**32 + MANY, MANY - 2**32], (2, 25))
    inputs = {"candidate.id": near, "candidate.small": np.arange(50).reshape(2, 25)}
    module, example = LargeTables(), {name: torch.from_numpy(each) for name, each in inputs.items()}
    graph = ir.from_proto(module_to_onnx(module, example, dict.fromkeys(example, "UN"), ["score"]))
    make_portable(graph)
    case = inputs | {"score": module(*example.values()).detach().numpy()}
    process = client_of("openvino").replay(write_bundle(ir.to_proto(graph), {"large": case}))
    assert process.returncode == 0, process.stdout + process.stderr


class PooledStates(torch.nn.Module):
    """The core of DIEN with `cell=gru`."""

    def __init__(self):
        super().__init__()
        self.extract, self.evolve = GRU(4, 4), InterestEvolution(4, 4, cell="gru")

    def forward(self, history, lengths, queries):
        return self.evolve(self.extract(history, lengths), lengths, queries)


def test_attention_over_no_states_does_not_abort(client_of, write_bundle):
    example = {"history": torch.ones(2, 5, 4), "lengths": torch.tensor([5, 1])}
    example["queries"] = torch.ones(2, 3, 4)
    axes = {"history": "UT", "lengths": "U", "queries": "UN"}
    case = {name: each.numpy() for name, each in example.items()}
    case |= {"history": np.ones((2, 0, 4), "f"), "output": np.zeros((2, 3, 4), "f")}
    folder = write_bundle(module_to_onnx(PooledStates(), example, axes), {"no-history": case})
    assert [client_of(name).replay(folder).returncode for name in ("oldest", "node")] == [0, 0]


class FromIds(torch.nn.Module):
    """Search, pooling and counts, side by side."""

    def __init__(self):
        super().__init__()
        self.table = torch.nn.Parameter(torch.randn(9, 4))
        self.factors = torch.nn.Parameter(torch.randn(5, 4))
        self.evolve = InterestEvolution(4, 4, search=4)
        self.register_buffer("size", torch.tensor([9]))
        self.register_buffer("rates", torch.tensor([0, -0.1, -2]))

    def forward(self, had, history_length, wanted):
        weights = self.size, self.table, self.factors
        pooled = pool_by_age(had, history_length, weights)
        members = had.unsqueeze(2), history_length, wanted.unsqueeze(2)
        events, queries = (self.table[each.clamp(0, 8)] for each in (had, wanted))
        evolved = self.evolve(events, history_length, queries)
        pooled = pooled + mean_of_steps(events, history_length)
        return (evolved + pooled + counts(*members, [self.size, self.rates])).mean(2)


def test_search_pooling_and_counts_run_without_the_kernels(client_of, write_bundle):
    torch.manual_seed(0)
    module, rng, cases = FromIds(), np.random.default_rng(0), {}
    ids = [*range(-1, 11), 2**32 + 2]
    for candidates, steps in (3, 0), (0, 3), (1, 3), (5, 12):
        case = {"had": rng.choice(ids, (3, steps)), "history_length": np.array([2**40, 2, -1])}
        case["wanted"] = rng.choice(ids, (3, candidates))
        example = {name: torch.from_numpy(each) for name, each in case.items()}
        cases[f"{candidates}-{steps}"] = case | {"output": module(**example).detach().numpy()}
    proto = module_to_onnx(module, example, {"had": "UT", "history_length": "U", "wanted": "UN"})
    make_portable(portable := ir.from_proto(copy.deepcopy(proto)))
    folder = write_bundle(proto, cases)
    for name in "oldest", "node", "openvino":
        if name == "openvino":
            ir.save(portable, folder / "model.onnx")
        process = client_of(name).replay(folder)
        assert process.returncode == 0, name + process.stdout + process.stderr
