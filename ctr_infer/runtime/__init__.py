"""Serving a bundle, with numpy and onnxruntime alone."""
