"""Grade a directory of submissions by running them in worker processes."""
