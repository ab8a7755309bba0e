"""Worked solutions for 10, Your own data."""


def leaked_rows(train_texts, test_texts):
    def normalize_text(text):
        return " ".join(text.lower().split())  # split() takes any run of spaces as one

    # The training texts go in a set, which is quick to search. The test texts stay a list,
    # because each copy there is one more leaked example.
    normalized_train_texts = {normalize_text(text) for text in train_texts}
    return sum(normalize_text(text) in normalized_train_texts for text in test_texts)


def macro_f1(confusion):  # (C, C)
    true_positives = confusion.diagonal()  # (C,)
    label_counts, prediction_counts = confusion.sum(axis=1), confusion.sum(axis=0)  # each (C,)
    # Recall divides true_positives by label_counts, and precision by prediction_counts.
    # Their harmonic mean, written this way, is 0 and not 0 / 0 for a class that is never predicted.
    return (2 * true_positives / (label_counts + prediction_counts)).mean()


def when_sure(probabilities, targets, threshold):  # (N, C), (N,)
    is_confident = probabilities.max(axis=1) >= threshold  # (N,)
    is_correct = probabilities.argmax(axis=1) == targets  # (N,)
    # The mean of True and False is the fraction that is True.
    return is_confident.mean(), is_correct[is_confident].mean()
