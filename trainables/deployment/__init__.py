"""Exported models: their files, inference, ONNX conversion and model card. No job key covers this package."""
