"""Assign the images to training, validation and test. An image keeps its split from run to run."""

from emberwatch.pipeline.stages import split

if __name__ == "__main__":
    split.main()
