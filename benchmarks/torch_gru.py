"""PyTorch's best form of DIEN's extractor."""

from torch import Tensor, nn

from ctr_infer.layers import GRU


class TorchGRU(nn.Module):
    """`torch.nn.GRU`, whose loop is in C++, in the place of our extractor."""

    def __init__(self, ours: GRU) -> None:
        super().__init__()
        self.gru = nn.GRU(ours.weight_ih.shape[1], ours.weight_hh.shape[1], batch_first=True)
        self.gru.load_state_dict({f"{key}_l0": value for key, value in ours.state_dict().items()})

    def forward(self, sequence: Tensor, lengths: Tensor) -> Tensor:
        return self.gru(sequence)[0]
