"""Safe extraction of zip archives."""

import shutil
import zipfile
import zlib
from pathlib import Path, PurePosixPath, PureWindowsPath

from emberwatch.errors import EmberwatchError

MAX_COMPRESSION_RATIO = 200
_UNCHECKED_BYTES = 2**27  # an archive may always expand to this size


def extract_archive(archive: Path, output_directory: Path) -> None:
    output_directory.mkdir(parents=True)
    try:
        with _open_zip(archive) as zip_file:
            members = [(member, _validate_member_path(archive, member.filename)) for member in zip_file.infolist()]
            _check_extracted_size(archive, sum(member.file_size for member, _ in members), output_directory)
            for member, path in members:
                if not member.filename.endswith(("/", "\\")):
                    (output_directory / path).parent.mkdir(parents=True, exist_ok=True)
                    with zip_file.open(member) as source, (output_directory / path).open("wb") as target:
                        shutil.copyfileobj(source, target)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise EmberwatchError(
            f"{archive} cannot be extracted: {error}. Download it again, or extract it first."
        ) from None


def _open_zip(archive: Path) -> zipfile.ZipFile:
    """Labels name their images, so non-ASCII names must be decoded correctly. macOS writes UTF-8 without the flag."""
    try:
        return zipfile.ZipFile(archive, metadata_encoding="utf-8")
    except UnicodeDecodeError:
        return zipfile.ZipFile(archive)


def _validate_member_path(archive: Path, name: str) -> PurePosixPath:
    path = PureWindowsPath(name)
    if path.anchor or ".." in path.parts:
        raise EmberwatchError(f"{archive} contains {name}, which is outside its root directory. Remove that member.")
    return PurePosixPath(*path.parts)


def _check_extracted_size(archive: Path, byte_count: int, output_directory: Path) -> None:
    max_byte_count = MAX_COMPRESSION_RATIO * archive.stat().st_size + _UNCHECKED_BYTES
    if byte_count > min(max_byte_count, shutil.disk_usage(output_directory).free):
        raise EmberwatchError(
            f"{archive} extracts to {byte_count / 1e6:,.0f} MB: over {MAX_COMPRESSION_RATIO} times its size, or more "
            "than the free space of the temporary directory. If that is correct, extract it and give the directory."
        )
