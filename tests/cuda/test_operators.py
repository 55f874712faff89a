"""The onnxruntime library's CUDA operators, called directly. This needs no CUDA provider.

Each test also runs the CPU's operators, which shows without a GPU that the host is right.
"""

import shutil

import pytest
import torch
from operator_host import Host

from ctr_infer import _native, ort_library
from ctr_infer.ops import attention_mlp, recurrence

OBSTACLE = _native.cuda_obstacle() or ("" if torch.cuda.is_available() else "torch has no CUDA")
OPERATORS = {x.name: x for x in (*recurrence.OPERATORS.values(), *attention_mlp.OPERATORS.values())}
SIZES = {"I": 9, "D": 9, "H": 36, "K": 20, "L": 11}
on_gpu = pytest.param("cuda", marks=pytest.mark.skipif(bool(OBSTACLE), reason=OBSTACLE))
pytestmark = pytest.mark.parametrize("device", ["cpu", on_gpu])


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    library = ort_library(cuda=not OBSTACLE)
    return Host(shutil.copy(library, tmp_path_factory.mktemp("library")))


def problem(operator, users, candidates, steps):
    """Its data, and its weights."""
    torch.manual_seed(0)
    sizes = SIZES | {"U": users, "N": candidates, "T": steps}

    def random(name, shape):
        if name == "lengths":
            return torch.randint(-1, steps + 2, (users,))
        draw = torch.rand if "epsilon" in name else torch.randn
        return draw([int(axis[:-1] or 1) * sizes[axis[-1]] for axis in shape.split()])

    data = [random(*each) for each in operator.data.items()]
    return data, [random(*each) / 5 for each in operator.weights.items()]


@pytest.mark.parametrize("name", OPERATORS)
def test_it_gives_the_references_result(host, name, device):
    for shape in (4, 3, 6), (3, 70, 40), (33, 1, 3), (2, 3, 0), (2, 0, 3), (0, 2, 3):
        data, weights = problem(OPERATORS[name], *shape)
        actual = host.run(name, [each.to(device) for each in (*data, *weights)])
        expected = OPERATORS[name].reference(*data, weights=weights)
        torch.testing.assert_close(actual.cpu(), expected, atol=1e-5, rtol=1e-5)


def test_a_wrong_shape_is_an_error(host, device):
    (sequence, lengths), weights = problem(OPERATORS["Gru"], 4, 1, 6)
    with pytest.raises(RuntimeError, match="lengths"):
        host.run("Gru", [each.to(device) for each in (sequence, lengths[:3], *weights)])
