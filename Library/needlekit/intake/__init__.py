"""Series as they arrive: their roles and their patient."""
