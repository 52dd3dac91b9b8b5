"""Fold RepVGG branches and batch norms into plain convolutions, and check that the outputs are unchanged."""

from emberwatch.pipeline.stages import fuse

if __name__ == "__main__":
    fuse.main()
