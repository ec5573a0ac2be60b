"""Segments and their roles, and the lesions among them."""
