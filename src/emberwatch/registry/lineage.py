"""Lookup of the version, run, commit and data that made a served model."""

from dataclasses import dataclass

from emberwatch.registry.client import CHAMPION_ALIAS, Registry, translate_errors


@dataclass(frozen=True)
class Lineage:
    """Field names are the keys of `trace --json`."""

    uri: str
    variant: str
    file_version: str
    run_id: str
    commit: str
    data_version: str
    emberwatch: str
    """The release that trained it."""
    gate: str
    champion: bool


@translate_errors()
def trace_lineage(registry: Registry, identifier: str) -> Lineage | None:
    """Look up `identifier`: a `Detector.version`, a run id, a version number, or `champion`."""
    champion = registry.get_champion()
    matches = (
        item
        for item in registry.list_versions()
        if identifier in (item.version, item.run_id, item.tags.get("file_version"))
    )
    version = champion if identifier == CHAMPION_ALIAS else next(matches, None)
    if not version:
        return None
    tags = registry.client.get_run(version.run_id).data.tags | version.tags
    return Lineage(
        uri=f"models:/{registry.name}/{version.version}",
        run_id=version.run_id,
        champion=bool(champion and champion.run_id == version.run_id),
        gate=tags.get("gate", "not tried"),
        **{key: tags.get(key, "") for key in ("variant", "file_version", "commit", "data_version", "emberwatch")},
    )
