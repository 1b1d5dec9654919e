"""Making the int8 ONNX form of a trained transformer."""
