"""The playground: train a sentence CNN in the page, with the library's NumPy trainer."""
