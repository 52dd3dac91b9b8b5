"""A `CameraManager` with the real store, publisher and color model, on a simulated clock and without threads."""

import itertools

from emberwatch.cameras.manager import CameraManager
from emberwatch.cameras.settings import CamerasConfig
from emberwatch.media.frames import ArrayFrame
from tests.support.footage import make_scene_image
from tests.support.receivers import RecordingNotifier, SimulatedClock


def get_cell_box(column, row=2):
    """Return the normalized box of one cell of the color model's 10 by 6 grid."""
    return column / 10, row / 6, (column + 1) / 10, (row + 1) / 6


class SimulatedSite:
    def __init__(self, state_directory, detector, receiver_count=1, **config):
        self.state_directory, self.detector, self.config = state_directory, detector, CamerasConfig(**config)
        self.clock, self.events = SimulatedClock(), []
        self.receivers = [RecordingNotifier(f"receiver-{index}") for index in range(receiver_count)]
        self._seeds = itertools.count()
        self.start()

    def start(self):
        self.manager = CameraManager(
            self.state_directory,
            self.config,
            self.events.append,
            notifiers=self.receivers,
            clock=self.clock,
            threaded=False,
        )
        self.store = self.manager.store
        self.manager.publisher.set_cameras(list(self.config.cameras), self.state_directory / "cameras.yaml")
        self.manager.restore_posting_cameras()

    def restart(self, stopped_s=1, kill=False):
        if kill:
            self.store.close()
        else:
            self.manager.close()
        self.clock.advance(stopped_s)
        self.start()

    def close(self):
        self.manager.close()

    def advance(self, duration_s, step_s=0.5):
        for _ in range(round(duration_s / step_s)):
            self.clock.advance(step_s)
            self.manager.tick_cameras()
            self.manager.publisher.report_alive()
            self.manager.publisher.run_pending()

    def post_frame(self, camera, *boxes, captured_at=None):
        """Post a noisy frame with fire in `boxes`, and return its `alarm_start` events."""
        image = make_scene_image(*boxes, seed=next(self._seeds))
        _, events = self.manager.analyse_posted_frame(camera, self.detector, ArrayFrame(image, 320), captured_at)
        return [event for event in events if event["event"] == "alarm_start"]

    def post_frames(self, camera, duration_s, *boxes):
        """Post two frames a second, and return their `alarm_start` events."""
        events = []
        for _ in range(round(2 * duration_s)):
            events += self.post_frame(camera, *boxes)
            self.advance(0.5)
        return events

    def list_events(self, event_type):
        return [event for event in self.events if event["event"] == event_type]
