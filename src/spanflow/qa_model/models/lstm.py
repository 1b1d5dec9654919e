"""An LSTM over padded rows that gives what it would give each row alone.

torch's packed sequences do the same, but leave the fused CPU kernel. Reversing each row within its own length keeps it.
"""

import torch
from torch import Tensor, nn

from spanflow.qa_model.models.base import length_mask


def _in_fp32(lstm: nn.LSTM, x: Tensor) -> Tensor:
    """Autocast runs cuDNN's LSTM in fp16 whatever it is asked for, and small gradients would vanish there."""
    with torch.autocast(x.device.type, enabled=False):
        return lstm(x.float())[0]


class MaskedLSTM(nn.Module):
    def __init__(self, inputs: int, hidden: int, bidirectional: bool) -> None:
        super().__init__()
        self.forwards = nn.LSTM(inputs, hidden, batch_first=True)
        self.backwards = nn.LSTM(inputs, hidden, batch_first=True) if bidirectional else None
        self.width = hidden * (2 if bidirectional else 1)

    def forward(self, x: Tensor, lengths: Tensor) -> Tensor:
        """[B, L, inputs] to [B, L, width], with the forward states first."""
        states = _in_fp32(self.forwards, x)
        if self.backwards is None:
            return states
        row = torch.arange(x.shape[0], device=x.device)[:, None]
        at = torch.arange(x.shape[1], device=x.device)
        mirror = torch.where(length_mask(lengths, x.shape[1]), lengths[:, None] - 1 - at, at)
        return torch.cat([states, _in_fp32(self.backwards, x[row, mirror])[row, mirror]], dim=-1)
