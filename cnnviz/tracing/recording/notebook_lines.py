"""Convert line numbers in compiled IPython cells to those that the notebook displays."""

import linecache
import sys
from itertools import takewhile


def count_stripped_lines(filename: str) -> int:
    """Count the blank lines that IPython removed from the start of the cell `filename`."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if shell is None or shell.history_manager is None:
        return 0
    compiled, history = "".join(linecache.getlines(filename)).rstrip(), shell.history_manager
    cells = zip(history.input_hist_parsed[::-1], history.input_hist_raw[::-1], strict=False)
    raw = next((raw for parsed, raw in cells if parsed.rstrip() == compiled), "")
    return len(list(takewhile(lambda line: not line.strip(), raw.splitlines())))
