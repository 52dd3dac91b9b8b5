"""Tower sequences through a camera with default settings: alarms, their delay, and the CPU time of a frame.

    python benchmarks/distant_smoke.py SEQUENCE_DIRECTORY...

Frames are named as in FIgLib, whose names end in the seconds from the first visible smoke.
"""

import sys
import time
from pathlib import Path

import cv2
import numpy as np

from emberwatch.cameras.analysis import FrameAnalyser
from emberwatch.cameras.settings import CameraSettings
from emberwatch.media.recordings import open_recording
from emberwatch.plumes.sequences import open_sequence
from emberwatch.runtime.detector import Detector


def main() -> None:
    cv2.setNumThreads(1)
    detector, costs_s, smoke_free_s, false_alarm_count = Detector(threads=1), [], 0.0, 0
    for sequence in (open_sequence(Path(argument)) for argument in sys.argv[1:]):
        print(f"{sequence.path.name}: first smoke at minute {sequence.ignition_s / 60:.0f}")
        analyser, time_s = FrameAnalyser(CameraSettings()), 0.0
        for frame in open_recording(sequence.path, detector.size).read_frames():
            start_s, time_s = time.process_time(), frame.time_s
            changes = analyser.analyse_frame(detector, frame, time_s).changes
            costs_s.append(time.process_time() - start_s)
            for _, candidate in changes.opened:
                observation = candidate.observation
                origin = "plume network" if observation.is_confirmed else "detector"
                print(f"  minute {time_s / 60:.0f}: {observation.label} ({origin}) at {np.round(observation.box, 3)}")
                false_alarm_count += time_s < sequence.ignition_s
            for alarm in changes.ended:
                print(f"  minute {time_s / 60:.0f}: an alarm for {' and '.join(sorted(alarm.labels))} ended")
        smoke_free_s += min(time_s, sequence.ignition_s)
    print(f"{false_alarm_count} false alarms in {smoke_free_s / 3600:.1f} smoke-free camera-hours")
    print(f"CPU time of a frame, decoding included: median {np.median(costs_s):.2f} s, maximum {max(costs_s):.2f} s")


if __name__ == "__main__":
    main()
