"""The playground's pictures, which are redrawn ten times a second and need no matplotlib."""
