"""Fit a variant's anchors to the training boxes."""

from emberwatch.pipeline.stages import anchors

if __name__ == "__main__":
    anchors.main()
