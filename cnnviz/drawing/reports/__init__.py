"""Charts and tables about a corpus, a classifier or a study."""
