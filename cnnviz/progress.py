"""A progress bar for notebooks and terminals. It is absent from logs and from saved notebooks."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from tqdm.asyncio import tqdm as terminal_tqdm
from tqdm.auto import tqdm


@contextmanager
def progress_bar(title: str, total: int, shown: bool, **options: Any) -> Iterator[tqdm]:
    """Yield a tqdm bar of `total` steps, and remove it on exit. `options` are passed to tqdm."""
    uses_widget = shown and tqdm is not terminal_tqdm  # tqdm.auto is that class outside notebooks
    options |= {"display": False} if uses_widget else {}
    with ExitStack() as cleanup:
        bar = tqdm(None, title, total, leave=False, disable=None if shown else True, **options)
        cleanup.enter_context(bar)
        if uses_widget:
            from IPython.display import display

            # A closed widget leaves its id in the cell's output, which reopens as "model not
            # found". An output with a display id can be replaced by an empty one.
            output = display(bar.container, display_id=True)
            cleanup.callback(output.update, {}, raw=True)
        yield bar
