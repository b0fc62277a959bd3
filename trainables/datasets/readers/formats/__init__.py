"""One adapter for each annotation file format. `base` defines the interface, and `registry` lists them."""
