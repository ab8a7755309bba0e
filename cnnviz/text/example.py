"""The course's 7 × 5 example. Its matrix is invented, to give each column a meaning."""

import numpy as np

from .example_sentence import SENTENCE

WORDS = tuple(SENTENCE.split())
COLUMNS = ("negation", "praise", "noun", "glue", "force")
MATRIX = np.array(
    [
        [0, 0, 1, 2, 0],
        [0, 0, 2, 0, 1],
        [0, 0, 0, 2, -1],
        [2, -1, 0, 1, 0],
        [0, 2, 0, 0, 1],
        [0, 0, -1, 2, 0],
        [0, 0, 1, 1, 2],
    ],
    dtype=np.float32,
)
