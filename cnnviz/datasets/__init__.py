"""Labeled corpora: users' tables, the published corpora, their splits and their audit."""
