"""Train a variant. After a kill it resumes from its checkpoint."""

from emberwatch.pipeline.stages import train

if __name__ == "__main__":
    train.main()
