"""Score a variant's checkpoint on the validation images."""

from emberwatch.pipeline.stages import evaluate

if __name__ == "__main__":
    evaluate.main()
