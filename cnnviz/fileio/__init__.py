"""Downloading, decompressing and decoding files, for corpora and word vectors alike."""
