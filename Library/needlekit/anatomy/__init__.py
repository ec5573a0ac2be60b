"""Segments and their roles, the gland, its lesions and its sectors."""
