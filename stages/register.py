"""Score a variant's exported file on the test images, log its run to MLflow, and register it."""

from emberwatch.pipeline.stages import register

if __name__ == "__main__":
    register.main()
