"""From a corpus to a trained classifier. Start with `loop.py`."""
