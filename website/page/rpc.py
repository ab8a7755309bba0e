"""Dispatch a page's JSON requests. The method "panels:open_panel" is a function in panels.py."""

import json
import pickle
import zlib
from pathlib import Path
from pkgutil import resolve_name
from typing import Any


def handle_request(request: str) -> str:
    parameters = json.loads(request)
    method = resolve_name(f"{__package__}.{parameters.pop('method')}")
    return json.dumps(method(**parameters))


def load_pickle(name: str) -> Any:
    """Load one of a request's `files`, which python.mjs has copied from the site's assets."""
    return pickle.loads(zlib.decompress(Path(name).read_bytes()))
