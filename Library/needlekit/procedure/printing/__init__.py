"""A case on paper: the worksheet, the jar labels and the report."""
