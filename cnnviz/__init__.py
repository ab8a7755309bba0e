"""Make the sentence CNN visible: its shapes, its training and what its filters learn."""

import lazy_loader

# The public names are listed in __init__.pyi. Each is imported on first use, so that
# drawing shapes never waits for torch.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
