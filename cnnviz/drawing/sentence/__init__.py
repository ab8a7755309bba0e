"""The diagram of an Explanation: one text from tokens to probabilities."""
