"""Build the Bento with the model that is the champion once the gate's decision is applied."""

from emberwatch.pipeline.stages import bento

if __name__ == "__main__":
    bento.main()
