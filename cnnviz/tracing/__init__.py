"""Run any model, record its shapes, and diagnose it. Start with `trace.py`."""
