"""Decoding of a byte stream into lines of text."""

import codecs
import io
import re
from collections.abc import Iterator
from functools import partial
from itertools import islice

from ..errors import CnnvizError

MAX_LINE_LENGTH = 1_000_000  # characters
MAX_SAMPLE_LINES = 10_000

# Byte sequences that no legacy encoding produces by chance: an accent, or the start of a curly
# quote or an emoji, after Latin letters; or twelve multibyte characters in a row.
_CERTAIN_UTF8 = re.compile(
    rb"[a-z]{2}(\xc3[\x80-\xbf][ a-z]| ?(\xe2\x80|\xf0\x9f))|([\xc2-\xf4][\x80-\xbf]{1,3} ?){12}"
)
# Unlike "surrogateescape", this handler also works in UTF-16 and ISO-2022.
_INVALID_MARKER = "\udc80"
codecs.register_error("cnnviz.mark", lambda error: (_INVALID_MARKER, getattr(error, "end", 0)))


def detect_encoding(sample: bytes, name: str) -> str:
    """Return the most probable encoding of `sample`. `name` identifies it in an error message."""
    import chardet

    guesses = chardet.detect_all(
        sample,
        ignore_threshold=True,
        max_bytes=len(sample) + 1,
        encoding_era=chardet.EncodingEra.MODERN_WEB,
        prefer_superset=True,
    )
    # A few signs among English words, such as £, fit many encodings. The commonest counts double.
    best = max(
        guesses, key=lambda guess: guess["confidence"] * (1 + (guess["encoding"] == "Windows-1252"))
    )
    if best["encoding"] is not None:
        return best["encoding"].lower()
    if (mime_type := str(best["mime_type"])) == "application/octet-stream":
        return "utf-8"  # so that decoding names the first invalid line
    kind = "an image" if mime_type.startswith("image") else "a binary file"
    raise CnnvizError(f"{name} is {kind} ({mime_type}), not text. Save the table as CSV or xlsx.")


def detect_stream_encoding(stream: io.BufferedReader, name: str) -> str:
    """Return the encoding of a whole file, or of the bytes that have arrived on a pipe."""
    if b"\0" in (buffered := stream.peek()):  # UTF-16, or binary data
        return detect_encoding(buffered, name)
    source = stream if stream.seekable() else io.BytesIO(buffered)
    start, lines = source.tell(), iter(partial(source.readline, MAX_LINE_LENGTH), b"")
    # ASCII lines are the same in every encoding, unless they have an escape sequence of ISO-2022.
    informative = (line for line in lines if not line.isascii() or b"\x1b$" in line)
    sample = list(islice(informative, MAX_SAMPLE_LINES))
    source.seek(start)
    # A file that is partly UTF-8 is decoded as UTF-8, so that the other lines are reported.
    utf8_count = sum(map(_is_multibyte_utf8, sample))
    if utf8_count >= len(sample) / 10 or any(map(_CERTAIN_UTF8.search, sample)):
        return "utf-8"
    return detect_encoding(b"".join(sample), name)


def _is_multibyte_utf8(line: bytes) -> bool:
    return not line.isascii() and line.decode(errors="ignore").encode() == line


def read_lines(
    stream: io.BufferedReader, name: str, encoding: str, max_length: int = MAX_LINE_LENGTH
) -> Iterator[str]:
    """Yield each line with its terminator, and close `stream` after the last."""
    remedy = "Save the whole file as UTF-8, or name its encoding, as in encoding='cp1252'."
    try:
        with io.TextIOWrapper(stream, encoding, "cnnviz.mark", newline="") as text:
            for line_number, line in enumerate(iter(partial(text.readline, max_length + 1), ""), 1):
                if len(line) > max_length:
                    raise CnnvizError(
                        f"Line {line_number:,} of {name} has more than {max_length:,} characters. "
                        "Shorten it, or put each text on a line of its own."
                    )
                if "\0" in line:
                    raise CnnvizError(
                        f"Line {line_number:,} of {name} contains a NUL byte, so the file is "
                        "corrupt or is not text. Delete that byte, or export the table again."
                    )
                if _INVALID_MARKER in line:
                    context = line.partition(_INVALID_MARKER)[0][-20:]
                    raise CnnvizError(
                        f"Line {line_number:,} of {name} is not valid {encoding}, after "
                        f"{context!r}. Retype the character there. If other lines have the same "
                        f"error, the file may have another encoding, or two. {remedy}"
                    )
                yield line.replace("\ufeff", "")
    except (LookupError, UnicodeError) as error:
        raise CnnvizError(f"Cannot read {name} with encoding={encoding!r}. {remedy}") from error
