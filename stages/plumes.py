"""Fine-tune the distant-smoke network on `towers/`, and store the better one in the file that is registered."""

from emberwatch.pipeline.stages import plumes

if __name__ == "__main__":
    plumes.main()
