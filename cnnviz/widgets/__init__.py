"""Controls wired to pictures. Each is described once, and a notebook or the site shows it."""
