"""Shared drawing primitives: the SVG canvas, charts, typography and the theme."""
