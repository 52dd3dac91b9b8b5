"""Export a variant to ONNX, as INT8 where that costs little, with its thresholds calibrated."""

from emberwatch.pipeline.stages import export

if __name__ == "__main__":
    export.main()
