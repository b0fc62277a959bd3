"""Backbone weights that need no download."""

import safetensors.torch
import timm
import torch


def write_random_weights(model_name, directory):
    """Save a seeded initialization of the timm ResNet `model_name`, and return the file's path."""
    torch.manual_seed(0)
    path = directory / f"{model_name}.safetensors"
    safetensors.torch.save_file(timm.create_model(model_name, zero_init_last=False).state_dict(), path)
    return str(path)
