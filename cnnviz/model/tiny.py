"""The 7 × 5 network of Zhang and Wallace's figure, with weights chosen to be read."""

import torch

from ..text.example_sentence import ARCHITECTURE
from ..text.vocabulary import Vocabulary
from .classifier import Classifier
from .devices import fixed_seed
from .network import SentenceCNN

# The five dimensions mean praise, blame, negation, degree, and "is about the film".
WORDS = {
    "like love good great fun": (1, 0, 0, 0, 0),
    "hate dislike bad awful dull": (0, 1, 0, 0, 0),
    "not n't never": (0, 0, 1, 0, 0),
    "very really so": (0, 0, 0, 1, 0),
    "much !": (0, 0, 0, 0.5, 0),
    "movie film plot": (0, 0, 0, 0, 1),
    "this it the": (0, 0, 0, 0, 0.4),
    "i a is was do did and but at all . ,": (0, 0, 0, 0, 0),
}
# For each region size: a filter about praise, its bias, and its weight for "positive". The
# size's second filter is the same with praise and blame exchanged, and votes the other way.
FILTERS = (
    # Praise that does not follow a negation: "so good".
    ([[0.5, 0, -1, 0, 0], [1, 0, 0, 0, 0]], 0, 0.5),
    # Praise just after a negation: "not very good".
    ([[0, 0, 2, 0, 0], [1, 0, 2, 0, 0], [1, 0, 0, 0, 0]], -2, -1.5),
    # Praise of the film, stressed: "like this movie very".
    ([[2, 0, 0, 0, 0], [0, 0, 0, 0, 0.5], [0, 0, 0, 0, 0.5], [0, 0, 0, 1, 0]], -2, 0.5),
)


def tiny_classifier() -> Classifier:
    """A classifier with D = 5 and two filters each of sizes 2, 3 and 4. It is set, not trained."""
    vectors = {word: vector for words, vector in WORDS.items() for word in words.split()}
    vocabulary = Vocabulary(list(vectors))
    arch = ARCHITECTURE.but(vocabulary=len(vocabulary))
    with fixed_seed(0), torch.no_grad():
        model = SentenceCNN(arch)
        model.embedding.weight.zero_()[vocabulary.word_ids] = torch.tensor(list(vectors.values()))
        for weights, biases, (rows, bias, _) in zip(
            model.filters, model.biases, FILTERS, strict=True
        ):
            praise = torch.tensor(rows)  # (k, D)
            weights[:, 0] = torch.stack([praise, praise[:, [1, 0, 2, 3, 4]]])
            biases.fill_(bias)
        positive = torch.tensor([sign * weight for *_, weight in FILTERS for sign in (1, -1)])
        model.output.weight.copy_(torch.stack([-positive, positive]))
        model.output.bias.zero_()
    return Classifier(model, vocabulary, ["negative", "positive"], edges=False)
