"""Write annotated copies of images and videos."""

from pathlib import Path
from typing import TYPE_CHECKING

from PIL import Image

from emberwatch.errors import EmberwatchError
from emberwatch.images import open_image
from emberwatch.runtime.batch_detection import FrameResult, MediaFile

if TYPE_CHECKING:
    from emberwatch.media.video_encoder import VideoEncoder

_PRESERVED_SUFFIXES = (".png", ".jpg", ".jpeg")
_MAX_JPEG_SIDE = 65_500
_ICC_COLOR_SPACE = slice(16, 20)


class AnnotatedMediaWriter:
    """Writes videos and animations as H.264 MP4, PNG images as PNG, and other images as JPEG.

    `files` maps each source file to its path relative to `output_directory`.
    """

    def __init__(self, output_directory: Path, files: dict[Path, Path]) -> None:
        self._base_paths = {file: output_directory / relative_path for file, relative_path in files.items()}
        source_directories = {directory.resolve() for directory in {file.parent for file in files}}
        for directory in {path.parent for path in self._base_paths.values()}:
            if directory.resolve() in source_directories:
                raise _create_overwrite_error(directory)
        self._used_paths: set[str] = set()
        self._encoder: VideoEncoder | None = None
        self._encoded_source: Path | None = None

    def write_result(self, result: FrameResult) -> None:
        assert result.annotated_image is not None
        file = result.file
        if file.is_still:
            image, icc_profile = Image.fromarray(result.annotated_image), _read_rgb_profile(file.path)
            suffix = file.path.suffix if file.path.suffix.lower() in _PRESERVED_SUFFIXES else ".jpg"
            path = self._reserve_path(file, ".png" if max(image.size) > _MAX_JPEG_SIDE else suffix)
            image.save(path, quality=90, compress_level=1, icc_profile=icc_profile)
            return
        if self._encoder is None or self._encoded_source != file.path:
            from emberwatch.media.video_encoder import VideoEncoder  # FFmpeg is imported only for a video

            self.close()
            self._encoder = VideoEncoder(self._reserve_path(file, ".mp4"), file.pixel_aspect_ratio)
            self._encoded_source = file.path
        self._encoder.write_frame(result.annotated_image, result.time_s)

    def close(self) -> None:
        encoder, self._encoder = self._encoder, None
        if encoder:
            encoder.close()

    def _reserve_path(self, file: MediaFile, suffix: str) -> Path:
        """Return an output path for `file` that no other copy has, also on a case-insensitive file system."""
        path = first_path = self._base_paths[file.path].with_suffix(suffix)
        copy_number = 1
        while str(path).casefold() in self._used_paths:
            copy_number += 1
            path = first_path.with_stem(f"{first_path.stem}-{copy_number}")
        if path.exists() and path.samefile(file.path):
            raise _create_overwrite_error(path.parent)
        self._used_paths.add(str(path).casefold())
        path.parent.mkdir(parents=True, exist_ok=True)
        return path


def _read_rgb_profile(path: Path) -> bytes | None:
    """Return the image's ICC profile, without which a wide-gamut photo looks dull, unless it is for gray or CMYK."""
    with open_image(path) as image:
        profile = image.info.get("icc_profile")
    return profile if isinstance(profile, bytes) and profile[_ICC_COLOR_SPACE] == b"RGB " else None


def _create_overwrite_error(directory: Path) -> EmberwatchError:
    return EmberwatchError(f"{directory} contains originals, which the copies could replace. Specify another --out.")
