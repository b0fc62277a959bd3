"""Download, validate and describe backbones. `trainables.networks` builds them on the workers."""
