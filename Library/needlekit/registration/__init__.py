"""One scan onto another."""
