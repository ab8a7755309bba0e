"""Make a bare `pytest --nbval` check these notebooks on any machine.

Every output's text is compared with the saved one, after masking what differs between machines.
Shapes are never masked. A cell that writes to stderr, as a warning does, fails. Cell tags change
this:

- `varies`: the words or counts depend on a training run, so only the shapes are compared.
- `warns`: the cell shows a warning on purpose.
- `needs-mr`, `needs-minilm` and so on: the cell needs a download, and is skipped without it.
"""

import os
import re
from functools import partial
from importlib import import_module

import pytest
from nbformat.v4 import new_output
from nbval.plugin import IPyNbCell

# nbval reads a cell's messages only when it ends, and the kernel drops any beyond a few thousand.
os.environ.setdefault("TQDM_MININTERVAL", "5")

WIDGET = "application/vnd.jupyter.widget-view+json"
SHAPE = re.compile(r"(?<=torch\.Size\(\[)[\d, ]*(?=\])|\(\d+,(?: \d+,?)*\)")
MASKS = {
    r"\b(cpu|cuda|mps)(:\d+)?\b( \([A-Z]([^()]|\([^()]*\))*\))?": "DEVICE",  # and a GPU's name
    r"\b\d[\d.,]* ?(µs|ms|s|seconds?|min|minutes?)\b": "TIME",
    r"[-+−]?(\d+\.\d+(e[-+]?\d+)?|\d+e[-+]\d+|\d+(?= ?%))": "NUMBER",
    r"(?i)\bepoch \d+( of \d+)?|\b\d+ epochs?\b": "EPOCH",
    r"\b0x[0-9a-fA-F]+": "ADDRESS",
    r"[ \t]+": " ",  # columns are as wide as their numbers
    r"(?m)^ | $|(?<=[\[(]) ": "",
}


def is_transient(output):
    """Return whether `output` is a progress bar or stderr, which are not saved or compared."""
    data = output.get("data", {})
    is_progress_bar = WIDGET in data and set(data) <= {WIDGET, "text/plain"}
    return is_progress_bar or output.get("name") == "stderr"


def mask_outputs(outputs, varies=False):
    """Return the text of `outputs`, with the machine-dependent parts masked."""
    texts = [
        output.get("text") or output.get("evalue") or output.get("data", {}).get("text/plain", "")
        for output in outputs
        if not is_transient(output)
    ]
    text = "\n".join(texts)
    if varies:
        return "\n".join(SHAPE.findall(text))
    for pattern, mask in MASKS.items():
        text = re.sub(pattern, mask, text)
    return text


def get_skip_reason(name):
    """Return the reason to skip a cell that needs the download `name`, or "" if it can run."""
    if name == "minilm":
        from cnnviz.text.vectors import at_hand

        if at_hand(name) or os.environ.get("CI") == "true":
            return ""
        return "the minilm vectors are not cached: load_vectors('minilm') fetches them"

    from cnnviz.text.catalogue import at_hand

    if at_hand(name):
        return ""
    return f"the {name} corpus is not in CNNVIZ_DATA or the cache, and tests never download one"


def get_tags(item):
    return item.cell.metadata.get("tags", []) if isinstance(item, IPyNbCell) else []


def compare_outputs(item, actual, expected):
    """Replace nbval's comparison for the cell `item`."""
    stderr = "".join(output.text for output in actual if output.get("name") == "stderr")
    if stderr.strip() and "warns" not in get_tags(item):
        item.raise_cell_error("Unexpected output on stderr", stderr)
    texts = (mask_outputs(outputs, "varies" in get_tags(item)) for outputs in (actual, expected))
    return IPyNbCell.compare_outputs(item, *([new_output("stream", text=text)] for text in texts))


def pytest_collection_modifyitems(items):
    for item in items:
        if isinstance(item, IPyNbCell):
            item.compare_outputs = partial(compare_outputs, item)
        for tag in get_tags(item):
            if tag.startswith("needs-") and (reason := get_skip_reason(tag.removeprefix("needs-"))):
                item.add_marker(pytest.mark.skip(reason=reason))


def pytest_runtest_setup(item):
    """Fill the caches here, because filling them in the kernel would report progress on stderr."""
    import_module("matplotlib.font_manager")
    if "needs-minilm" in get_tags(item):
        import_module("cnnviz").load_vectors("minilm")
