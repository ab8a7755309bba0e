"""The sizes and the sentence of the 7 × 5 example. The shape explorer needs them without NumPy."""

from ..config import Architecture

ARCHITECTURE = Architecture(length=7, dim=5, regions=(2, 3, 4), filters=2)  # Zhang and Wallace's
SENTENCE = "the plot is not good at all"
CONTINUED = f"{SENTENCE} , and the film is much too slow ."  # for pictures with a larger L
