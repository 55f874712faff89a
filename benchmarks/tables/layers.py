"""Gives our layers and DeepCTR-Torch's the same weights and inputs, and compares their outputs.

python -m benchmarks.tables.layers
"""

from collections.abc import Iterator

import torch
from torch import Tensor, nn

from benchmarks.peers import import_deepctr
from benchmarks.report import print_markdown
from ctr_infer.layers.inputs.groups import join
from ctr_infer.layers.interaction.bi_interaction import bi_interaction, pairwise_sum
from ctr_infer.layers.interaction.cin import CIN
from ctr_infer.layers.interaction.convolution import k_max_pool
from ctr_infer.layers.interaction.cross_network import MatrixCross, VectorCross
from ctr_infer.layers.interaction.field_attention import (
    AttentionPooling,
    SelfAttention,
    SqueezeExcitation,
)
from ctr_infer.layers.interaction.pairs import (
    BilinearProducts,
    ElementProducts,
    InnerProducts,
    KernelProducts,
)

N, USER, F, D = 9, 2, 5, 4
TOLERANCE = 1e-10  # in float64

Comparison = tuple[str, Tensor, Tensor]


def randomised(layer: nn.Module) -> nn.Module:
    for parameter in layer.parameters():
        parameter.normal_(0, 0.5)
    return layer


def comparisons() -> Iterator[Comparison]:
    """Ours are given the user's fields once. Theirs are given them for each candidate."""
    peer = import_deepctr().layers
    fields = [torch.randn(1, 1, USER, D), torch.randn(1, N, F - USER, D)]
    x, widths = join(fields), [USER * D, (F - USER) * D]
    rows = x[0]
    listed = list(rows.split(1, 1))

    yield "FM", pairwise_sum(fields), peer.FM()(rows)
    yield "Bi-interaction", bi_interaction(fields), peer.BiInteractionPooling()(rows)
    yield "Inner products", InnerProducts(F)(x), peer.InnerProductLayer()(listed)

    ours, theirs = randomised(KernelProducts(F, D)), peer.OutterProductLayer(F, D)
    theirs.kernel.copy_(ours.weight.permute(2, 0, 1))
    yield "Kernel products", ours(x), theirs(listed)

    ours, theirs = AttentionPooling(D, 3), randomised(peer.AFMLayer(D, 3))
    ours.score[0].weight.copy_(theirs.attention_W.T)
    ours.score[0].bias.copy_(theirs.attention_b)
    ours.score[2].weight.copy_(theirs.projection_h.T)
    yield "AFM attention", ours(ElementProducts(F)(x)) @ theirs.projection_p, theirs(listed)

    ours, theirs = randomised(VectorCross(widths, 3)), peer.CrossNet(F * D, 3)
    theirs.kernels.copy_(ours.project.weight[:-1, :, None])
    theirs.bias.copy_(ours.bias[:, :, None])
    yield "Cross, vector", ours(fields), theirs(rows.flatten(1)) @ ours.project.weight[-1]

    ours, theirs = randomised(MatrixCross(widths, 3)), peer.CrossNet(F * D, 3, "matrix")
    for i, layer in enumerate([ours.first, *ours.rest]):
        theirs.kernels[i], theirs.bias[i] = layer.weight, layer.bias[:, None]
    yield "Cross, matrix", ours(fields), ours.out(theirs(rows.flatten(1)))

    ours, theirs = CIN(F, [6, 7, 3]), peer.CIN(F, [6, 7, 3], "linear", split_half=False)
    for weight, layer in zip(ours.weights, theirs.conv1ds, strict=True):
        layer.weight.copy_(weight.flatten(1)[:, :, None])
        layer.bias.zero_()
    yield "CIN (theirs with no activation, split or bias)", ours(fields), theirs(rows)

    ours, theirs = randomised(SelfAttention(D, D, 2)), peer.InteractingLayer(D, 2)
    for layer, name in zip(ours.children(), ("W_Query", "W_key", "W_Value", "W_Res"), strict=True):
        getattr(theirs, name).copy_(layer.weight.T)
    yield "Self-attention", ours(x), theirs(rows)

    ours, theirs = randomised(SqueezeExcitation(F, 2)), peer.SENETLayer(F, 2)
    theirs.excitation.load_state_dict(ours.excite.state_dict())
    yield "SENET", ours(x), theirs(rows)

    for sharing, name in ("all", "all"), ("field", "each"), ("pair", "interaction"):
        ours = randomised(BilinearProducts(F, D, sharing))
        theirs = peer.BilinearInteraction(F, D, name)
        for weight, parameter in zip(ours.weight, theirs.parameters(), strict=False):
            parameter.copy_(weight.T)
        yield f"Bilinear, {sharing}", ours(x), theirs(rows)

    # The paper keeps the values in their order, and DeepCTR-Torch sorts them.
    sequences = rows.transpose(1, 2)
    pooled = k_max_pool(sequences, 3).sort(descending=True).values
    yield "k-max pooling (ours sorted afterwards)", pooled, peer.KMaxPooling(3, 2)(sequences)


@torch.no_grad()
def main() -> None:
    torch.manual_seed(0)
    torch.set_default_dtype(torch.float64)
    errors = {name: float((a.flatten() - b.flatten()).abs().max()) for name, a, b in comparisons()}
    print_markdown(["Layer", "Largest difference"], [(k, f"{v:.0e}") for k, v in errors.items()])
    if not all(error <= TOLERANCE for error in errors.values()):
        raise SystemExit(f"A difference is above {TOLERANCE}.")


if __name__ == "__main__":
    main()
