"""Label values that the data set readers and the label store share."""

NO_CLASS = "none of these"
"""The label of an image that belongs to none of the task's classes."""
