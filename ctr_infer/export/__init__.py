"""From a run to a bundle: an ONNX graph that has been checked against PyTorch."""
