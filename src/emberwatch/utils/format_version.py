"""The version check that all stored formats share."""

from emberwatch.errors import EmberwatchError


def check_format_version(source: object, version: int, supported_version: int) -> None:
    """Raise `EmberwatchError` if `source`, usually a path, has a `version` above `supported_version`."""
    if version > supported_version:
        raise EmberwatchError(
            f"{source} has format version {version}, from a newer release; "
            f"this release reads up to version {supported_version}. Upgrade Emberwatch."
        )
