"""Find image and video files in directories. Every command uses this walk and these suffixes."""

import logging
import os
import re
from collections.abc import Container, Iterator
from pathlib import Path
from typing import Literal

from emberwatch.images import IMAGE_SUFFIXES

MediaType = Literal["image", "video", "unsupported"]

VIDEO_SUFFIXES = frozenset(
    {".3g2", ".3gp", ".3gpp", ".asf", ".avi", ".dav", ".divx", ".dv", ".f4v", ".flv", ".insv", ".lrv", ".m2t", ".m2ts"}
    | {".m2v", ".m4v", ".mkv", ".mod", ".mov", ".mp4", ".mpe", ".mpeg", ".mpg", ".mts", ".mxf", ".ogv", ".qt", ".rm"}
    | {".rmvb", ".tod", ".ts", ".vob", ".webm", ".wmv"}
    | {".264", ".265", ".h264", ".h265", ".hevc", ".ivf", ".mjpeg", ".mjpg", ".y4m"}
    | {".amv", ".h263", ".ifv", ".m1v", ".mj2", ".nut", ".obu", ".ogm", ".wtv"}
)
UNSUPPORTED_SUFFIXES = frozenset(
    {".arw", ".cr2", ".cr3", ".dng", ".nef", ".orf", ".pef", ".raf", ".rw2", ".srw"}  # camera RAW
    | {".braw", ".csq", ".g64", ".g64x", ".r3d", ".seq"}  # cinema, thermal and surveillance cameras
    | {".dds", ".exr", ".fits", ".hdr", ".jxl", ".jxr", ".pam", ".pcx", ".psd", ".qoi", ".sgi", ".tga"}
)

# These files are not opened: data sets have thousands of label files, and audio shares containers with video.
_NON_MEDIA_SUFFIXES = frozenset({".csv", ".json", ".md", ".txt", ".xml", ".yaml", ".yml", ".m4a", ".mka", ".wma"})
_IGNORED_NAMES = frozenset(
    {"__macosx", "thumbs.db", "desktop.ini", "$recycle.bin", "system volume information", "@eadir", "lost+found"}
)
_SIGNATURE_BYTES = 400
_IMAGE_SIGNATURE = re.compile(
    rb"\xff\xd8\xff|\x89PNG|GIF8[79]a|II\*\0|MM\0\*|RIFF....WEBP|BM....\0\0\0\0|....ftyp(avi[fs]|hei[cx]|m[is]f1)",
    re.DOTALL,
)
_VIDEO_SIGNATURE = re.compile(
    rb"....ftyp|\x1a\x45\xdf\xa3|RIFF....AVI |FLV\x01|\x30\x26\xb2\x75"  # MP4, Matroska, AVI, FLV, ASF
    rb"|OggS.{24}(\x80theora|fishead)"  # Ogg video, which shares its suffix with audio
    rb"|DHAV|DAHUA|IMKH|\0\0\x01\xba|\0\0\0\x01[\x40\x67]"  # Dahua, Hikvision, MPEG-PS, raw H.265 and H.264
    rb"|G[\x00-\x1f\x40-\x5f][\x00\x11].{185}G.{187}G",  # MPEG-TS
    re.DOTALL,
)

log = logging.getLogger(__name__)


def is_image(path: Path | str) -> bool:
    """Return True if `path` has an image suffix."""
    return _get_suffix(path) in IMAGE_SUFFIXES


def is_video(path: Path | str) -> bool:
    """Return True if `path` has a video suffix."""
    return _get_suffix(path) in VIDEO_SUFFIXES


def is_ignored_name(name: str) -> bool:
    """Return True for a hidden file, and for the metadata files of operating systems and file servers."""
    return name.startswith((".", "~$")) or name.lower() in _IGNORED_NAMES


def classify_file(path: Path | str) -> MediaType | None:
    """Return the media type of `path` by its suffix, else by its first bytes. Return None if it is not media."""
    suffix = _get_suffix(path)
    if suffix in IMAGE_SUFFIXES:
        return "image"
    if suffix in VIDEO_SUFFIXES:
        return "video"
    if suffix in UNSUPPORTED_SUFFIXES:
        return "unsupported"
    if suffix in _NON_MEDIA_SUFFIXES or not Path(path).is_file():
        return None
    try:
        with Path(path).open("rb") as file:
            header = file.read(_SIGNATURE_BYTES)
    except OSError:
        return None
    if _IMAGE_SIGNATURE.match(header):
        return "image"
    return "video" if _VIDEO_SIGNATURE.match(header) else None


def walk_files(root: Path | str, skip: Container[str] = ()) -> Iterator[tuple[str, str]]:
    """Yield (POSIX path relative to `root`, path) of each file at any depth, in natural order.

    Ignored names and the names in `skip` are excluded. Symbolic links are followed, except those that form a cycle.
    """
    return _walk_directory(os.fspath(root), "", frozenset({os.path.realpath(root)}), skip)


def list_entries(directory: Path) -> list[Path]:
    """List the files and subdirectories of `directory` in natural order: `frame2` before `frame10`."""
    return [Path(entry.path) for entry in _scan_directory(os.fspath(directory))]


def list_media_files(directory: Path) -> list[Path]:
    """List the media files at any depth. Unsupported ones are included, so that the caller reports them."""
    return [Path(path) for _, path in walk_files(directory) if classify_file(path)]


def list_sequence_images(directory: Path) -> list[Path]:
    """List the images directly in `directory`, except the thumbnails of videos, which share their video's stem."""
    media_types = {path: classify_file(path) for path in list_entries(directory) if not path.is_dir()}
    video_stems = {path.stem for path, media_type in media_types.items() if media_type == "video"}
    return [path for path, media_type in media_types.items() if media_type and path.stem not in video_stems]


def list_recordings(directory: Path) -> list[Path]:
    """List the videos and the directories of frames at any depth. Log each thumbnail, which is not analysed."""
    is_video_file = {path: classify_file(path) == "video" for path in list_media_files(directory)}
    videos = {path.with_suffix(""): path for path in is_video_file if is_video_file[path]}
    recordings = []
    for path in is_video_file:
        if is_video_file[path]:
            recordings.append(path)
        elif video := videos.get(path.with_suffix("")):
            log.warning("%s is skipped as the thumbnail of %s.", path, video.name)
        else:
            recordings.append(path.parent)
    return list(dict.fromkeys(recordings))


def _walk_directory(
    directory: str, prefix: str, ancestors: frozenset[str], skip: Container[str]
) -> Iterator[tuple[str, str]]:
    for entry in _scan_directory(directory):
        if entry.name in skip:
            continue
        if entry.is_dir():
            real_path = os.path.realpath(entry.path)
            if real_path not in ancestors:
                yield from _walk_directory(entry.path, f"{prefix}{entry.name}/", ancestors | {real_path}, skip)
        elif entry.is_file() or entry.is_symlink():  # the caller reports a dangling link
            yield prefix + entry.name, entry.path


def _scan_directory(directory: str) -> list[os.DirEntry[str]]:
    with os.scandir(directory) as entries:
        return sorted((entry for entry in entries if not is_ignored_name(entry.name)), key=_get_natural_sort_key)


def _get_natural_sort_key(entry: os.DirEntry[str]) -> tuple[list[str | int], str]:
    parts = re.split(r"([0-9]+)", entry.name.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], entry.name


def _get_suffix(path: Path | str) -> str:
    return os.path.splitext(path)[1].lower()  # noqa: PTH122 (several times faster than creating a Path)
