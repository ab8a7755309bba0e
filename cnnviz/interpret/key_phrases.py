"""`key_phrases`: the phrases behind each of many predictions."""

from collections.abc import Iterable
from sys import intern

import numpy as np

from ..config import require_integer
from ..model.predictor import Predictor
from ..text.arguments import to_texts
from ..text.sentences import Sentences
from .attribution import Attributor
from .margins import require_classifier
from .phrases import find_run_candidates, find_window_candidates, rank_phrases

MAX_CHUNK_TOKENS = 2**19


def key_phrases(
    clf: Predictor, texts: Iterable[str], count: int = 3, method: str = "occlusion"
) -> list[list[str]]:
    """For each text, the first `count` of `explain(clf, text, method).phrases`. None overlap."""
    require_classifier(clf)
    return predict_with_phrases(clf, to_texts(texts), require_integer("count", count), method)[2]


def predict_with_phrases(
    clf: Predictor, texts: Iterable[str], count: int, method: str = "occlusion"
) -> tuple[Sentences, np.ndarray, list[list[str]]]:
    """Return the texts' ids as `flags` takes them, their logits and their key phrases."""
    # Interning keeps one copy of each word, however many texts hold it.
    tokens = [list(map(intern, clf.vocabulary.tokenize(text))) for text in texts]
    words = clf.vocabulary.encode_tokens(tokens)
    if not (count and tokens):
        return words, clf.logits(clf.frame(words)), [[] for _ in tokens]
    attributor = Attributor(clf, clf.select_backend(len(words.ids), is_probe=True), method)
    all_logits, phrases = [], list[list[str]]()
    for chunk in clf.frame(words).iter_chunks(MAX_CHUNK_TOKENS):
        logits, parts = np.empty((len(chunk), len(clf.classes))), []
        for batch in attributor.backend.compute_activations(chunk):
            pooled, logits[batch.rows] = attributor.compute_pooled_features(batch), batch.logits
            if pooled:
                parts.append(find_window_candidates(attributor, chunk, batch, pooled, 1))
            for row in [] if pooled else batch.rows.tolist():
                scores = attributor.score_by_occlusion(chunk.get_range(row, row + 1), logits[row])
                parts.append(find_run_candidates(row, scores, logits[row]))
        chunk_tokens = tokens[len(phrases) : len(phrases) + len(chunk)]
        ranked = rank_phrases(attributor, chunk, logits, chunk_tokens, parts, 1, count)
        phrases += [[phrase.text for phrase in row_phrases] for row_phrases in ranked]
        all_logits.append(logits)
    return words, np.concatenate(all_logits), phrases
