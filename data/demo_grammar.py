"""Sample everyday sentences from demo_grammar.toml. The grammar determines each label."""

import random
import re
import tomllib
from collections.abc import Callable, Sequence
from itertools import pairwise
from pathlib import Path

from demo_texts import load_graded_phrases, load_sentences
from torch import Tensor

import cnnviz as viz

Rule = tuple[list[str], list[str]]  # the choices in a negative sentence, and in a positive one
Teacher = Callable[[Sequence[str]], Tensor]
KINDS = ("opinion", "negation", "contrast")
DEGREE_ADVERBS = {
    "very", "so", "too", "quite", "pretty", "extremely", "rather", "more", "most", "often",
}  # fmt: skip
MIN_LOG_ODDS = 7.0  # the absolute teacher score above which a word counts as polar


def generate_sentences(count: int, teacher: Teacher) -> list[tuple[str, bool]]:
    """Return `count` pairs of a sentence and whether it is positive, cycling through KINDS."""
    rules, rng = _load_rules() | _extract_corpus_rules(teacher), random.Random(4)

    def expand_rule(name: str, positive: bool) -> str:
        choice = rng.choice(rules[name][positive])
        return re.sub(
            r"{(-?)(\w+)}",
            lambda match: f" {expand_rule(match[2], positive ^ bool(match[1]))} ",
            choice,
        )

    specifications = [(KINDS[index % 3], index % 2 == 1) for index in range(count)]
    return [
        (" ".join(expand_rule(kind, positive).split()), positive)
        for kind, positive in specifications
    ]


def _load_rules() -> dict[str, Rule]:
    rules = {}
    for name, rule in tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8")).items():
        negative, positive = (
            (rule, rule) if isinstance(rule, str) else (rule["negative"], rule["positive"])
        )
        rules[name] = negative.split("|"), positive.split("|")
    return rules


def _extract_corpus_rules(teacher: Teacher) -> dict[str, Rule]:
    """Return rules whose adjectives, phrases and noun phrases are extracted from the corpora."""
    grades = load_graded_phrases()
    texts = [text for name in ("sst1", "subj", "cr", "opi") for text in load_sentences(name)]
    bigrams = dict.fromkeys(bigram for text in texts for bigram in pairwise(viz.tokenize(text)))
    after_degree = list(
        dict.fromkeys(word for previous, word in bigrams if previous in DEGREE_ADVERBS)
    )
    log_odds = teacher([f"it was {word} ." for word in after_degree]).tolist()
    # The teacher has no neutral class, so a word that SST grades as neutral is excluded.
    scored = [
        (word, score)
        for word, score in zip(after_degree, log_odds, strict=True)
        if grades.get(word) != 2
    ]
    short_phrases = {text: grade for text, grade in grades.items() if 2 <= len(text.split()) <= 7}
    phrases = {text: grade for text, grade in short_phrases.items() if "but" not in text.split()}
    neutral = [
        text for text, grade in short_phrases.items() if grade == 2 and len(text.split()) <= 4
    ]
    fillers = {
        "neutral_object": [
            word for previous, word in bigrams if previous == "my" and grades.get(word, 2) == 2
        ],
        "neutral_thing": [text for text in neutral if re.match("(the|this|his|her|its) ", text)],
        "neutral_tail": [text for text in neutral if re.match("(in|on|at|for|with|from) ", text)],
    }
    return {name: (choices, choices) for name, choices in fillers.items()} | {
        "found": (
            [word for word, score in scored if score < -MIN_LOG_ODDS],
            [word for word, score in scored if score > MIN_LOG_ODDS],
        ),
        "phrase": (
            [text.strip(" .,") for text, grade in phrases.items() if grade < 2],
            [text.strip(" .,") for text, grade in phrases.items() if grade > 2],
        ),
    }
