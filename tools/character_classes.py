"""Add the missing classes to cnnviz/text/characters.json: Unicode classes that `re` cannot name.

    python3.11 tools/character_classes.py    # with the regex package installed

Saved models rely on their tokenizer never changing, so existing classes are never rewritten.
"""

import json
import sys
import unicodedata
from functools import partial
from itertools import groupby
from pathlib import Path

import regex

OUTPUT_PATH = Path(__file__).parent.parent / "cnnviz" / "text" / "characters.json"
UNICODE_VERSION = "14.0.0"  # that of Python 3.11, which defines the tokenizers' case and NFKC
UNSPACED_SCRIPTS = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
REGEX_CLASSES = {
    "word": r"\w",
    "spaced_word": rf"[\w--[{UNSPACED_SCRIPTS}]]",
    "invisible": r"[\s\p{C}]",
    "control": r"[\p{GCB=Control}\p{GCB=CR}\p{GCB=LF}]",
    "prepend": r"\p{GCB=Prepend}",
    "extend": r"\p{GCB=Extend}",
    "mark": r"[\p{GCB=Extend}\p{GCB=ZWJ}\p{GCB=SpacingMark}]",
    "flag": r"\p{GCB=Regional_Indicator}",
    "emoji": r"\p{Extended_Pictographic}",
    "consonant": r"\p{InCB=Consonant}",
    "linker": r"\p{InCB=Linker}",
    "joining": r"\p{InCB=Extend}",
    **{jamo: rf"\p{{GCB={jamo}}}" for jamo in ("L", "V", "T", "LV", "LVT")},
}


def is_unassigned(character):
    return unicodedata.category(character) == "Cn"


def is_cased(character):
    """Cased and not Case_Ignorable. Python exposes both only through the final sigma rule."""
    return f"{character}Σ".lower().endswith("ς")


def is_case_ignorable(character):
    return f"A{character}Σ".lower().endswith("ς") and not is_cased(character)


def format_ranges(predicate, start, stop):
    """Return the code points from `start` to `stop` that satisfy `predicate`, as `re` ranges."""
    groups = groupby(range(start, stop), lambda code_point: bool(predicate(chr(code_point))))
    runs = (list(run) for is_member, run in groups if is_member)
    return "".join(f"\\U{run[0]:08x}-\\U{run[-1]:08x}" for run in runs)


def build_pattern(predicate):
    """`re` scans ranges above U+FFFF linearly, so a lookahead skips them for other characters."""
    basic = format_ranges(predicate, 0, 0x10000)
    astral = format_ranges(predicate, 0x10000, sys.maxunicode + 1)
    alternatives = [basic and f"[{basic}]", astral and f"(?=[^\\x00-\\uffff])[{astral}]"]
    return f"(?:{'|'.join(filter(None, alternatives))})"


def main():
    if unicodedata.unidata_version != UNICODE_VERSION:
        sys.exit(f"This Python has Unicode {unicodedata.unidata_version}. Use Python 3.11.")
    predicates = {
        **{name: partial(regex.match, f"(?V1){source}") for name, source in REGEX_CLASSES.items()},
        "unassigned": is_unassigned,
        "cased": is_cased,
        "case_ignorable": is_case_ignorable,
    }
    classes = json.loads(OUTPUT_PATH.read_bytes())
    for name, predicate in predicates.items():
        if name not in classes:
            classes[name] = build_pattern(predicate)
    OUTPUT_PATH.write_text(json.dumps(classes, indent=0) + "\n")


if __name__ == "__main__":
    main()
