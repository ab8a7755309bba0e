"""Traverse nested tuples, lists and dicts."""

from collections.abc import Callable, Iterator
from typing import Any


def iter_leaves(tree: Any, leaf_type: type) -> Iterator[Any]:
    """Yield every instance of `leaf_type` in `tree`."""
    if isinstance(tree, leaf_type):
        yield tree
    elif isinstance(tree, tuple | list | dict):
        for item in tree.values() if isinstance(tree, dict) else tree:
            yield from iter_leaves(item, leaf_type)


def map_leaves(tree: Any, leaf_type: type, transform: Callable[[Any], Any]) -> Any:
    """Copy `tree` with `transform` applied to each instance of `leaf_type`. Lists become tuples."""
    if isinstance(tree, leaf_type):
        return transform(tree)
    if isinstance(tree, dict):
        return {key: map_leaves(value, leaf_type, transform) for key, value in tree.items()}
    if isinstance(tree, tuple | list):
        return tuple(map_leaves(item, leaf_type, transform) for item in tree)
    return tree
