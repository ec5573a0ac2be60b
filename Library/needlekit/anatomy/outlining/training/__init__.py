"""Making the outlining network again. Only `cases` and `drawings` work without torch."""
