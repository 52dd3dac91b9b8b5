"""An ONNX file in, boxes out."""
