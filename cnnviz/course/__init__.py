"""Exercises, their checking and grading, and copies of the course."""
