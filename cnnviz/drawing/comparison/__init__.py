"""Several classifiers on one text, over shared word columns."""
