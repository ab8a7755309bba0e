"""Replaces `torch.nn` in a browser, with the one layer that a portable exercise returns."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .values import Array

type Size = int | tuple[int, int]


class Conv2d:
    """The forward pass of `torch.nn.Conv2d` on NumPy arrays, with random weights."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        stride: Size = 1,
        padding: Size = 0,
        *,
        bias: bool = True,
    ) -> None:
        self.kernel_size, self.stride, self.padding = (
            tuple(np.broadcast_to(size, 2).tolist()) for size in (kernel_size, stride, padding)
        )
        self.weight = np.random.standard_normal((out_channels, in_channels, *self.kernel_size))
        self.bias = np.random.standard_normal(out_channels) if bias else None

    def forward(self, image: Array) -> Array:  # (N, in_channels, height, width)
        if image.ndim != 4 or image.shape[1] != self.weight.shape[1]:
            raise ValueError(
                f"Conv2d has in_channels={self.weight.shape[1]}, "
                f"but its input has shape {image.shape}"
            )
        padded = np.pad(image, [(size, size) for size in (0, 0, *self.padding)])
        windows = sliding_window_view(padded, self.kernel_size, axis=(2, 3))
        windows = windows[:, :, :: self.stride[0], :: self.stride[1]]
        maps: Array = np.einsum("nchwij,fcij->nfhw", windows, self.weight)
        return maps if self.bias is None else maps + self.bias[:, None, None]

    __call__ = forward
