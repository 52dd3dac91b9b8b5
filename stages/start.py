"""Collect the weights that a variant's training starts from, so that it is repeated only when they change."""

from emberwatch.pipeline.stages import start

if __name__ == "__main__":
    start.main()
