"""From the sources on a command line to cameras with unique names."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from emberwatch.cameras.settings import MAX_NAME_LENGTH, CamerasConfig, CameraSettings
from emberwatch.errors import EmberwatchError
from emberwatch.images import count_image_frames
from emberwatch.media.discovery import is_image, list_recordings
from emberwatch.media.live_sources import SCHEMES, is_live
from emberwatch.utils.urls import ParsedUrl, is_url, redact_credentials

_MAX_SUFFIX_LENGTH = 5


def expand_sources(sources: Sequence[str]) -> list[str]:
    """Return `sources` without repeats, and with each directory replaced by the recordings in it."""
    return list(dict.fromkeys(part for source in sources for part in _expand_source(source)))


def add_sources(config: CamerasConfig, sources: Sequence[str], interval: float | None = None) -> CamerasConfig:
    """Return `config` with a camera for each of the expanded `sources`.

    A source takes the masks, zones and rule of a configured camera that has its name and no source.
    """
    name_counts = Counter(_derive_name(source) for source in sources)
    cameras = dict(config.cameras)
    for source in sources:
        name = base_name = _derive_name(source, with_directory=name_counts[_derive_name(source)] > 1)
        number = 1
        while name in cameras and cameras[name].source:
            number += 1
            name = f"{base_name}-{number}"
        camera = cameras.get(name, CameraSettings())
        cameras[name] = camera.model_copy(update={"source": source, "interval": interval or camera.interval})
    return config.model_copy(update={"cameras": cameras})


def _expand_source(source: str) -> list[str]:
    path = Path(source)
    if is_live(source):
        return [source]
    if not path.exists():
        raise EmberwatchError(
            f"{redact_credentials(source)} does not exist. Name a file, a directory, a URL or a USB number."
        )
    if not path.is_dir():
        if is_image(path) and count_image_frames(path) == 1:
            raise EmberwatchError(f"{path} is a single image. Name its directory, or use `emberwatch detect`.")
        return [source]
    if recordings := list_recordings(path):
        return [str(recording) for recording in recordings]
    raise EmberwatchError(f"{path} contains no images or videos. Name another directory.")


def _derive_name(source: str, with_directory: bool = False) -> str:
    path = Path(source).absolute()
    if is_url(source):
        name = ParsedUrl.parse(source, SCHEMES, "a camera").name
    elif is_live(source):
        name = f"usb-{path.name}"
    else:
        name = path.resolve().name if path.is_dir() else path.stem
        name = f"{path.parent.name}/{name}" if with_directory else name
    printable_name = "".join(character if character.isprintable() else "_" for character in name)
    return printable_name[-(MAX_NAME_LENGTH - _MAX_SUFFIX_LENGTH) :]
