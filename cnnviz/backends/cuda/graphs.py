"""Replaying a step as a CUDA graph, in place of launching its kernels one by one."""

from collections.abc import Callable
from functools import cache

import torch


class StepRunner:
    """Runs a step whose tensors keep their shapes and addresses until `invalidate` is called."""

    def __init__(self, device: torch.device) -> None:
        self.device, self.is_valid = device, False
        self.graph: torch.cuda.CUDAGraph | None = None

    def invalidate(self) -> None:
        self.is_valid = False

    def run(self, step: Callable[[], None]) -> None:
        if self.device.type != "cuda":
            step()
        elif self.graph and self.is_valid:
            self.graph.replay()
        else:
            self._capture(step)

    def _capture(self, step: Callable[[], None]) -> None:
        """Run the step once, as the warm-up that capture needs. Capture itself runs nothing.

        `torch.cuda.graph` would also empty the allocator's cache, which takes longer than an epoch.
        """
        main, side = torch.cuda.current_stream(self.device), _get_side_stream(self.device)
        graph = torch.cuda.CUDAGraph()
        side.wait_stream(main)
        with torch.cuda.stream(side):
            step()
            pool = self.graph.pool() if self.graph else None  # reuse the previous graph's memory
            graph.capture_begin(pool, capture_error_mode="thread_local")
            try:
                step()
            finally:
                graph.capture_end()
        main.wait_stream(side)
        self.graph, self.is_valid = graph, True


@cache
def _get_side_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)
