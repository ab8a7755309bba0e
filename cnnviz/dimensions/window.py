"""The sliding window of a convolution or a pool."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Window:
    """A kernel size, stride, padding and dilation along one axis."""

    size: int
    stride: int = 1
    padding: int = 0
    dilation: int = 1

    @property
    def span(self) -> int:
        """The effective kernel size: `size`, widened by `dilation`."""
        return self.dilation * (self.size - 1) + 1

    def rows(self, position: int) -> range:
        """Return the input indices of output `position`. Those outside 0 to L − 1 are padding."""
        start = position * self.stride - self.padding
        return range(start, start + self.size * self.dilation, self.dilation)
