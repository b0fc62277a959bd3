"""User-supplied labels: matches the rows of a label table to images, and builds the label store's entries."""
