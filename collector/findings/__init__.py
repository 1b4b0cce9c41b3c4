"""Pure rules that explain measurements: rows in, findings out."""
