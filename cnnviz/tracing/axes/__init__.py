"""Infer which dimension each axis of a traced tensor represents."""
