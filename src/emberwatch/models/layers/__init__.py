"""Building blocks, one idea a module. A block that can be simplified for inference has a `fuse` method."""
