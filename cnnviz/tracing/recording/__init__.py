"""Run a module and record its tensor operations."""
