"""The built-in exercises. Only this package contains their reference answers."""
