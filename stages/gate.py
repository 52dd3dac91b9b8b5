"""Decide whether the best new version may replace the champion. This stage moves no alias."""

from emberwatch.pipeline.stages import gate

if __name__ == "__main__":
    gate.main()
