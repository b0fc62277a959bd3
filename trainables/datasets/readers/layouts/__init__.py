"""One adapter for each way to store a dataset. `base` defines the interface, and `registry` lists them."""
