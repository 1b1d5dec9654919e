"""A trained transformer, made quick on a CPU: 8-bit weights in ONNX Runtime, and a skim of each passage."""
