"""Decoding one image file: which decoder reads it, and how its bands become 8-bit gray or RGB."""
