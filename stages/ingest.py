"""Read every source in data/ into one manifest."""

from emberwatch.pipeline.stages import ingest

if __name__ == "__main__":
    ingest.main()
