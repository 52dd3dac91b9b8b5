"""From trained weights to the ONNX file that ships."""
