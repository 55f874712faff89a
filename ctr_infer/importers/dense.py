"""A peer's dense layers, batch norms and activations, as the layers that our kernels run."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn

from ctr_infer.errors import InputError
from ctr_infer.ops.activation import Activation


@dataclass(frozen=True)
class Layer:
    weight: Tensor  # [M, I]
    bias: Tensor
    activation: Activation | None = None
    vectors: tuple[Tensor, ...] = ()  # the activation's


def copied(weight: Tensor) -> Tensor:
    return weight.detach().to("cpu", torch.float32, copy=True)


def layers_of(modules: Iterable[nn.Module]) -> list[Layer]:
    """They begin with a dense layer. Each batch norm is folded into the one before it."""
    layers: list[Layer] = []
    for module in modules:
        if isinstance(module, nn.Linear):
            weight = copied(module.weight)
            bias = torch.zeros(len(weight)) if module.bias is None else copied(module.bias)
            layers.append(Layer(weight, bias))
        elif isinstance(module, nn.BatchNorm1d):
            last, (scale, shift) = layers.pop(), _running(module)
            layers.append(Layer(last.weight * scale[:, None], last.bias * scale + shift))
        elif not isinstance(module, nn.Dropout):
            last = layers.pop()
            activation, numbers = _activation(module)
            vectors = (torch.as_tensor(x).flatten().expand_as(last.bias) for x in numbers)
            layers.append(replace(last, activation=activation, vectors=tuple(map(copied, vectors))))
    if layers[-1].activation or len(layers[-1].bias) != 1:
        raise InputError(
            "cannot import an MLP that does not end in one output (output_layer=False)"
        )
    return layers


def _running(norm: nn.BatchNorm1d) -> tuple[Tensor, Tensor]:
    """The scale and shift that it stands for outside training."""
    if norm.running_mean is None or norm.running_var is None:
        raise InputError("cannot import a BatchNorm1d that keeps no running statistics")
    weight, bias = (norm.weight, norm.bias) if norm.affine else (1, 0)
    scale = weight / (norm.running_var.double() + norm.eps).sqrt()
    return copied(scale), copied(bias - norm.running_mean * scale)


def _activation(module: Any) -> tuple[Activation, list[Tensor | float]]:
    match name := type(module).__name__:
        case "ReLU":
            return "relu", []
        case "Sigmoid":
            return "sigmoid", []
        case "PReLU":
            return "prelu", [module.weight]
        case "LeakyReLU":
            return "prelu", [module.negative_slope]
        case "Identity":
            return "prelu", [1.0]
        case "Dice" if hasattr(module, "bn"):  # DeepCTR-Torch's
            return "dice", [module.alpha, *_running(module.bn)]
        case "Dice" if hasattr(module, "epsilon"):  # torch-rechub's
            return "layer-dice", [module.alpha, module.epsilon]
    raise InputError(
        f"cannot import the activation {name}; "
        "ReLU, LeakyReLU, PReLU, Dice, the sigmoid and none at all can be"
    )
