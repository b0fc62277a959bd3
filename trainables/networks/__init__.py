"""Network architectures: small encoders, pretrained backbones, GANs, and operations on their features."""
