"""The events that concern a whole site: faults, and a change of model."""

import logging
from typing import Any

from emberwatch.cameras.manager import CameraManager
from emberwatch.events.types import create_event
from emberwatch.runtime.detector import Detector

logger = logging.getLogger(__name__)


class SiteReporter:
    def __init__(self, manager: CameraManager) -> None:
        self._manager = manager
        self.faults: dict[str, str] = {}
        """The reason of each current fault, by component."""
        self._model_version: str | None = None

    def report_fault(self, component: str, reason: str | None) -> None:
        """Publish `fault` when `component` has a new `reason` to fail, and `fault_end` when that becomes None."""
        if reason == self.faults.get(component):
            return
        if reason:
            self.faults[component] = reason
            logger.error("%s", reason)
            self._manager.publisher.publish(create_event("fault", component=component, reason=reason))
        else:
            del self.faults[component]
            self._manager.publisher.publish(create_event("fault_end", component=component))

    def report_model(self, detector: Detector) -> bool:
        """Publish `model_changed` if `detector` has replaced another, and return True if it is new."""
        previous, self._model_version = self._model_version, detector.version
        if previous not in (None, detector.version):
            lineage: dict[str, Any] = {"variant": detector.info.variant, "run_id": detector.info.run_id}
            self._manager.publisher.publish(
                create_event("model_changed", model=detector.version, previous_model=previous, **lineage)
            )
        return previous != detector.version
