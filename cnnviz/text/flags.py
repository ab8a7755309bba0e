"""Reasons to distrust the prediction for a text."""

from enum import StrEnum


class InputWarning(StrEnum):
    EMPTY = "empty"
    NO_KNOWN_WORDS = "no known words"
    MOSTLY_UNKNOWN = "mostly unknown words"
