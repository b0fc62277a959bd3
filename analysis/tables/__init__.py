"""The functions that compute the pandas frames of `Results`. docs/reference/tables.md describes their columns."""
