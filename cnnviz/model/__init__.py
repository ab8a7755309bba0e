"""The network, and the classifier that gives it words and classes."""
