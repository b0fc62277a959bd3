"""Frozen feature extraction, with a cache that is keyed by image content."""
