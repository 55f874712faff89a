"""Files, globs and frames become one relation, and its text becomes typed values."""
