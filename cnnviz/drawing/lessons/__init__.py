"""Diagrams of the 7 × 5 example for the lessons, with every value written out."""
