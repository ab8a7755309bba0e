"""From files to token ids: corpora, tokens, vocabularies and word vectors."""
