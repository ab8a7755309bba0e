"""The probes. Each is defined once, on `Backend`, and none imports torch."""
