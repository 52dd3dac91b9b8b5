"""Follows a cameras file. A broken edit is reported, and the previous settings stay."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from pydantic import ValidationError

from emberwatch.cameras.settings import CamerasConfig
from emberwatch.cameras.settings_loader import parse_cameras_config, read_cameras_file
from emberwatch.cameras.source_resolution import add_sources, expand_sources
from emberwatch.errors import EmberwatchError
from emberwatch.events.settings import ReceiverSettings
from emberwatch.media.live_sources import SCHEMES
from emberwatch.utils.settings import format_validation_error
from emberwatch.utils.urls import ParsedUrl, is_url


class ConfigReloader:
    """`sources`, `interval` and `receivers` come from the command line, and apply on top of every version of the file.

    The file at `path` need not exist at first.
    """

    def __init__(
        self, path: Path | None, sources: Sequence[str], interval: float | None, receivers: Mapping[str, str]
    ) -> None:
        self.path, self._sources, self._interval = path, expand_sources(sources), interval
        try:
            validated = ReceiverSettings.model_validate(receivers)
        except ValidationError as error:
            raise EmberwatchError(format_validation_error(error.errors()[0])) from None
        self._receivers = {key: getattr(validated, key) for key in receivers}
        self._applied_content = self._previous_content = self._read_content()
        self.config = self._build_config(self._applied_content)
        self.error: str | None = None

    def reload_if_changed(self, debounce: bool = True) -> bool:
        """Load the file if it has changed, and return True if `config` is new.

        With `debounce`, two successive calls must read the same content: half of a file that is being written may
        be valid, and would remove cameras and end their alarms.
        """
        try:
            content = self._read_content()
        except EmberwatchError as error:
            self.error, self._applied_content = str(error), b""
            return False
        is_stable, self._previous_content = content == self._previous_content or not debounce, content
        if content == self._applied_content or not is_stable:
            return False
        self._applied_content = content
        if content is None:
            self.error = f"{self.path} was deleted."
            return False
        try:
            self.config, self.error = self._build_config(content), None
        except EmberwatchError as error:
            self.error = str(error)
        return self.error is None

    def _read_content(self) -> bytes | None:
        return read_cameras_file(self.path) if self.path and self.path.exists() else None

    def _build_config(self, content: bytes | None) -> CamerasConfig:
        config = parse_cameras_config(content, self.path) if self.path and content is not None else CamerasConfig()
        for name, camera in config.cameras.items():
            for url in (camera.source, camera.substream):
                if url and is_url(url):
                    ParsedUrl.parse(url, SCHEMES, f"camera {name}")
        return add_sources(config, self._sources, self._interval).model_copy(update=self._receivers)
