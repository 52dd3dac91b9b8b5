"""Apply the gate's decision. This stage is last, so that a failed run does not change the champion."""

from emberwatch.pipeline.stages import promote

if __name__ == "__main__":
    promote.main()
