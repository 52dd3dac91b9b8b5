"""Check the manifest against the Great Expectations suite. A failure stops the run and names the files."""

from emberwatch.pipeline.stages import validate

if __name__ == "__main__":
    validate.main()
