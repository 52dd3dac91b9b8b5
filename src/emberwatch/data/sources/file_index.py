"""A source as a list of files: directories are walked, archives are extracted, and videos are sampled into frames."""

import os
from collections.abc import Container
from pathlib import Path

from emberwatch.data.formats.annotation import DataIssue
from emberwatch.data.sources.archives import extract_archive
from emberwatch.errors import EmberwatchError
from emberwatch.images import encode_jpeg
from emberwatch.media.discovery import MediaType, classify_file, walk_files
from emberwatch.utils.urls import redact_credentials

FileIndex = dict[str, str]
"""From a file's POSIX path within its source to its path on disk."""

FRAME_INTERVAL_S = 1.0


def get_suffix(name: str) -> str:
    return name[name.rfind(".") :].lower()


def get_stem(name: str) -> str:
    base_name = name.rpartition("/")[2]
    return base_name.rpartition(".")[0] or base_name


def get_directory(name: str) -> str:
    return name.rpartition("/")[0]


def list_ancestors(directory: str) -> list[str]:
    """Return `directory` and each directory above it. The last is the source's root, the empty string."""
    return [directory, *list_ancestors(get_directory(directory))] if directory else [""]


def filter_by_suffix(files: FileIndex, *suffixes: str) -> list[str]:
    return [name for name in files if get_suffix(name) in suffixes]


def group_media_files(files: FileIndex) -> dict[MediaType | None, list[str]]:
    """Return the names in `files` by media type. Files that are not media are under None."""
    groups: dict[MediaType | None, list[str]] = {"image": [], "video": [], "unsupported": [], None: []}
    for name, path in files.items():
        groups[classify_file(path)].append(name)
    return groups


def list_images(files: FileIndex) -> list[str]:
    return group_media_files(files)["image"]


def index_directory(root: Path, skip: Container[str] = ()) -> FileIndex:
    """Return every file under `root`, sorted by name."""
    return dict(sorted(walk_files(root, skip)))


def index_source(path: Path, scratch_directory: Path) -> FileIndex:
    """Return the files of a directory, a zip archive or a single file. Archives go to `scratch_directory`."""
    if not path.exists():
        raise EmberwatchError(
            f"{redact_credentials(str(path))} does not exist. Give a directory or a zip archive of labelled images."
        )
    if path.is_dir():
        files = index_directory(path)
    elif get_suffix(path.name) == ".zip":
        files = _index_archive(path, scratch_directory / "archive")
    else:
        files = {path.name: os.fspath(path)}
    archives = filter_by_suffix(files, ".zip")
    if archives and not list_images(files):
        for index, name in enumerate(archives):
            files |= _add_prefix(name, _index_archive(Path(files.pop(name)), scratch_directory / f"archive-{index}"))
    return files


def replace_videos_with_frames(files: FileIndex, scratch_directory: Path) -> list[DataIssue]:
    """Replace each video in `files` with one frame per `FRAME_INTERVAL_S`. Return an issue for each unreadable one."""
    issues = []
    for index, name in enumerate(group_media_files(files)["video"]):
        video, output_directory = Path(files.pop(name)), scratch_directory / f"video-{index}"
        try:
            _extract_frames(video, output_directory)
        except EmberwatchError as error:
            issues.append(DataIssue(name, None, str(error).removeprefix(f"{video} ").rstrip(".")))
        files |= _add_prefix(name, index_directory(output_directory))
    return issues


def _extract_frames(video: Path, output_directory: Path) -> None:
    from emberwatch.media.recordings import sample_frames

    output_directory.mkdir(parents=True)
    for frame in sample_frames(video, FRAME_INTERVAL_S):
        (output_directory / f"frame-{frame.index:07}.jpg").write_bytes(encode_jpeg(frame.decode_full_size()))


def _index_archive(archive: Path, output_directory: Path) -> FileIndex:
    extract_archive(archive, output_directory)
    return index_directory(output_directory)


def _add_prefix(directory: str, files: FileIndex) -> FileIndex:
    return {f"{directory}/{name}": path for name, path in files.items()}
