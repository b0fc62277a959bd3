"""Reading and writing run directories. docs/reference/run-directory.md describes their layout."""
