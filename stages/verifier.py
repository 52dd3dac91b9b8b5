"""Fit the verifier's head for a variant's exported model, and store it in a copy of the ONNX file."""

from emberwatch.pipeline.stages import verifier

if __name__ == "__main__":
    verifier.main()
