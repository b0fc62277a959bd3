"""The study schema, the built-in studies and budgets, and the utilities that every other package shares.

This package imports no other package of the project, and neither torch nor Ray.
"""
