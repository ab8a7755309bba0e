"""Worked solutions for 13, Characters."""


def character_windows(text, k):
    # W_k = 1 + L − k, as for words. Only the meaning of L has changed.
    return [text[start : start + k] for start in range(1 + len(text) - k)]


def unknown_share(tokens, known):
    unknown = [token for token in tokens if token not in known]  # a list, so repeats count
    return len(unknown) / len(tokens)
