"""An LSTM over a padded batch, whose output for each row does not depend on the padding.

torch's `PackedSequence` does the same, but cannot use the fused CPU kernel. Here the backward direction is an ordinary
LSTM that runs on each row reversed within its own length, so the kernel is kept.
"""

import torch
from torch import Tensor, nn

from spanflow.qa_model.models.base import length_mask


class MaskedLSTM(nn.Module):
    """A one-layer LSTM, optionally bidirectional. Its states at padded positions mean nothing."""

    def __init__(self, input_size: int, hidden: int, *, bidirectional: bool) -> None:
        super().__init__()
        self.forwards = nn.LSTM(input_size, hidden, batch_first=True)
        self.backwards = nn.LSTM(input_size, hidden, batch_first=True) if bidirectional else None
        self.width = 2 * hidden if bidirectional else hidden

    def forward(self, x: Tensor, lengths: Tensor) -> Tensor:
        """Map [B, L, input_size] to [B, L, width], with the forward states first."""
        forward_states = _run_in_fp32(self.forwards, x)
        if self.backwards is None:
            return forward_states
        rows = torch.arange(x.shape[0], device=x.device)[:, None]
        positions = torch.arange(x.shape[1], device=x.device)
        is_real = length_mask(lengths, x.shape[1])
        reverse = torch.where(is_real, lengths[:, None] - 1 - positions, positions)  # padding stays at the end
        backward_states = _run_in_fp32(self.backwards, x[rows, reverse])
        return torch.cat([forward_states, backward_states[rows, reverse]], dim=-1)


def _run_in_fp32(lstm: nn.LSTM, x: Tensor) -> Tensor:
    """Autocast would run cuDNN's LSTM in fp16 even when asked for bf16, and small gradients would vanish."""
    with torch.autocast(x.device.type, enabled=False):
        states, _ = lstm(x.float())
    return states
