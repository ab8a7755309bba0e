"""Pure functions that render records as SVG pictures with a text form."""
