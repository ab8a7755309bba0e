"""`Vocabulary`: the ids that cnnviz assigns, and the way to bring in your own."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import count
from numbers import Integral

from ..errors import CnnvizError
from .arguments import to_texts
from .encoder import TextEncoder, list_tokens
from .sentences import Sentences
from .tokens import DEFAULT_TOKENIZER, Tokenizer, tokenize

RESERVED = ("<pad>", "<edge>", "<unk>")
PAD, EDGE, UNKNOWN = range(3)
MAX_ID = 10**7


class Vocabulary(TextEncoder):
    """The words that a model knows. Their ids start at 3, after the reserved ones."""

    def __init__(self, words: Sequence[str], tokenizer: Tokenizer = DEFAULT_TOKENIZER) -> None:
        super().__init__([*RESERVED, *words], tokenizer, PAD, UNKNOWN, (PAD, EDGE, UNKNOWN))

    @cached_property
    def ids(self) -> dict[str, int]:
        """The reserved ids have no entry, so no text can spell one."""
        return dict(zip(self.tokens[len(RESERVED) :], count(len(RESERVED))))

    @staticmethod
    def of(texts: Iterable[str], tokenizer: Tokenizer = DEFAULT_TOKENIZER) -> "Vocabulary":
        """Every token of the texts, in order of first appearance."""
        return build_vocabulary(to_texts(texts), tokenizer)[0]

    @staticmethod
    def from_tokens(
        tokens: Sequence[str] | Mapping[str, int],
        *,
        pad_token: str | None = "<pad>",
        unk_token: str | None = "<unk>",
        tokenizer: Tokenizer = str.split,
    ) -> TextEncoder:
        """Use your own ids as they are: a list in id order, or a dict from token to id.

        `tokenizer` is any function from a text to its tokens. With `unk_token=None`,
        out-of-vocabulary tokens are dropped. With `pad_token=None`, id 0 pads.
        """
        tokens = _list_unique_tokens(tokens)
        for parameter, token in (("pad_token", pad_token), ("unk_token", unk_token)):
            if token is not None and token not in tokens:
                raise CnnvizError(
                    f"{parameter} is {token!r}, which is not among the tokens: they start with "
                    f"{tokens[:4]}. Pass your own spelling, or {parameter}=None."
                )
        special = (index for index, t in enumerate(tokens) if t in ("", pad_token, unk_token))
        tokenize("", tokenizer)  # an invalid tokenizer fails here, not at the first prediction
        return TextEncoder(
            tokens,
            "whitespace" if tokenizer is str.split else tokenizer,  # a name can be saved
            0 if pad_token is None else tokens.index(pad_token),
            None if unk_token is None else tokens.index(unk_token),
            tuple(special),
        )


def build_vocabulary(texts: Iterable[str], tokenizer: Tokenizer) -> tuple[Vocabulary, Sentences]:
    """Build the texts' vocabulary and encode them, in one pass."""
    ids: defaultdict[str, int] = defaultdict(count(len(RESERVED)).__next__)
    rows = (map(ids.__getitem__, tokenize(text, tokenizer)) for text in texts)
    sentences = Sentences.from_rows(rows)
    return Vocabulary(list(ids), tokenizer), sentences


def _list_unique_tokens(tokens: Sequence[str] | Mapping[str, int]) -> list[str]:
    if isinstance(tokens, Mapping):
        ids = list(tokens.values())
        are_valid = all(isinstance(index, Integral) and 0 <= int(index) < MAX_ID for index in ids)
        tokens = list_tokens(tokens) if are_valid and len(set(ids)) == len(ids) else []
    tokens = [] if isinstance(tokens, str | set) or not isinstance(tokens, Iterable) else [*tokens]
    if not tokens or not all(isinstance(token, str) for token in tokens):
        raise CnnvizError(
            "tokens must be a list of strings in id order, or a dict that gives each string "
            f"a different id from 0 to {MAX_ID:,}."
        )
    if repeated := [token for token, uses in Counter(tokens).items() if token and uses > 1]:
        raise CnnvizError(
            f"tokens has {repeated[0]!r:.40} more than once, so its id is ambiguous. "
            "Pass the dict from token to id instead."
        )
    return tokens
