"""The peer is scored in full float32 however the caller has set torch, which then is as it was."""

import pytest
import torch
from peer_models import rechub
from torch import backends
from torch.backends import cuda, cudnn, mkldnn

from ctr_infer import InputError, import_model

OPERATIONS = cuda.matmul, cudnn.conv, cudnn.rnn, mkldnn.matmul  # whose settings the kernels read
OLD_FLAGS = (
    lambda: cuda.matmul.allow_tf32,
    lambda: cudnn.allow_tf32,
    torch.get_float32_matmul_precision,
)


def set_precision(precision, *settings):
    for each in settings:
        each.fp32_precision = precision


CALLERS = {
    "nothing": lambda: None,
    "old, on": lambda: torch.set_float32_matmul_precision("medium"),
    "old, off": lambda: setattr(cudnn, "allow_tf32", False),
    "new, on": lambda: set_precision("tf32", backends),
    "new, off for one": lambda: set_precision("ieee", cudnn.rnn),
    "both": lambda: (setattr(cudnn, "allow_tf32", False), set_precision("tf32", cudnn)),
}


@pytest.fixture(autouse=True)
def defaults_afterwards():
    yield
    torch.set_float32_matmul_precision("highest")
    set_precision("none", backends, cudnn, *OPERATIONS)
    cudnn.allow_tf32 = True


def precisions():
    return [each.fp32_precision for each in OPERATIONS]


def settings():
    """All that a caller can see, including which operations follow a change to the root."""
    seen = [root := backends.fp32_precision, cudnn.fp32_precision]
    for precision in "ieee", "tf32", root:
        backends.fp32_precision = precision
        seen += precisions()
    for read in OLD_FLAGS:
        try:
            seen.append(read())
        except RuntimeError:
            seen.append("at odds with the new settings")
    return seen


@pytest.mark.parametrize("caller", CALLERS)
def test_the_peer_runs_without_tf32_and_the_settings_come_back(caller, tmp_path):
    model, during = rechub("din"), set()
    model.register_forward_pre_hook(lambda *_: during.update(precisions()))
    CALLERS[caller]()
    before = settings()
    import_model(model, tmp_path / "bundle", padded_to=5)
    assert during == {"ieee"}
    assert settings() == before


def test_the_settings_come_back_when_the_peer_fails(tmp_path):
    model = rechub("din")
    model.register_forward_pre_hook(lambda *_: 1 / 0)
    cuda.matmul.allow_tf32 = True
    before = settings()
    with pytest.raises(InputError, match="own forward fails"):
        import_model(model, tmp_path / "bundle", padded_to=5)
    assert settings() == before
