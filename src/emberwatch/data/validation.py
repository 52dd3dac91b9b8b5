"""The rules that the data must meet before anything is trained on it, as Great Expectations suites."""

import re
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import great_expectations as gx
import pandas as pd
from great_expectations import expectations as expect
from great_expectations.data_context.types.base import (
    DataContextConfig,
    InMemoryStoreBackendDefaults,
    ProgressBarsConfig,
)

from emberwatch import CLASSES
from emberwatch.data.ingest import SourceSummary, read_source_summaries
from emberwatch.data.manifest import IMAGES_FILE, ManifestEntry, read_entries
from emberwatch.data.settings import ValidateSettings
from emberwatch.data.sources.dataset import compute_set_aside_fraction, format_limit_error, format_list
from emberwatch.errors import EmberwatchError

_REMOTE_ASSET = re.compile(rb"https://great-expectations-web-assets[^\"']*")  # remote logos, which report each view
_EDGES = ["left", "top", "right", "bottom"]


@dataclass(frozen=True)
class _Table:
    name: str
    rows: pd.DataFrame
    rules: list[Any]


def validate_dataset(manifest_directory: Path, settings: ValidateSettings, docs_directory: Path) -> dict[str, Any]:
    """Write Data Docs to `docs_directory`. Raise an error that names the files if an expectation fails."""
    entries, sources = read_entries(manifest_directory / IMAGES_FILE), read_source_summaries(manifest_directory)
    tables = [_build_sources_table(sources, settings), _build_images_table(entries), _build_boxes_table(entries)]
    results = _run_suites(tables, docs_directory)
    failures = [
        line
        for table, rule_result in results
        if not rule_result.success
        for line in _describe_failure(table, rule_result, sources, settings)
    ]
    if failures or not entries:
        raise EmberwatchError(
            "\n".join([f"The data failed validation; see {docs_directory / 'index.html'}.", *failures])
        )
    return {"expectations": len(results), "set_aside_share": float(tables[0].rows["set_aside_share"].max())}


def _build_sources_table(sources: list[SourceSummary], settings: ValidateSettings) -> _Table:
    rows = [
        (source["name"] or "data", compute_set_aside_fraction(len(source["issues"]), source["valid_count"]))
        for source in sources
    ]
    rule = expect.ExpectColumnValuesToBeBetween(
        column="set_aside_share",
        max_value=settings.max_set_aside,
        description=f"At most {settings.max_set_aside:.1%} of each source is set aside",
    )
    return _Table("sources", pd.DataFrame(rows, columns=["file", "set_aside_share"]), [rule])


def _build_images_table(entries: list[ManifestEntry]) -> _Table:
    rows = [(entry.image, entry.digest, min(entry.width, entry.height), len(entry.boxes)) for entry in entries]
    rules = [
        expect.ExpectColumnValuesToBeUnique(column="digest", description="Each image is listed once"),
        expect.ExpectColumnValuesToBeBetween(column="shorter_side", min_value=1, description="Each image has pixels"),
        expect.ExpectColumnSumToBeBetween(column="boxes", min_value=1, description="Some image shows fire or smoke"),
    ]
    return _Table("images", pd.DataFrame(rows, columns=["file", "digest", "shorter_side", "boxes"]), rules)


def _build_boxes_table(entries: list[ManifestEntry]) -> _Table:
    """Return a row for each box, with edges as fractions of the image's sides."""
    rows = [
        (
            entry.image,
            CLASSES[label],
            left / entry.width,
            top / entry.height,
            right / entry.width,
            bottom / entry.height,
        )
        for entry in entries
        for label, (left, top, right, bottom) in zip(entry.labels, entry.boxes, strict=True)
    ]
    rules: list[Any] = [
        expect.ExpectColumnValuesToBeInSet(
            column="label", value_set=[*CLASSES], description="Each box is fire or smoke"
        ),
        *(
            expect.ExpectColumnValuesToBeBetween(
                column=edge, min_value=0, max_value=1, description=f"Each box's {edge} edge is inside its image"
            )
            for edge in _EDGES
        ),
        *(
            expect.ExpectColumnPairValuesAToBeGreaterThanB(column_A=a, column_B=b, description=f"Each box has a {side}")
            for a, b, side in (("right", "left", "width"), ("bottom", "top", "height"))
        ),
    ]
    return _Table("boxes", pd.DataFrame(rows, columns=["file", "label", *_EDGES]), rules)


def _run_suites(tables: list[_Table], docs_directory: Path) -> list[tuple[_Table, Any]]:
    """Validate `tables`, write Data Docs, and return each result with its table."""
    with tempfile.TemporaryDirectory() as site_directory:
        context, results = _create_context(site_directory), []
        source = context.data_sources.add_pandas("manifest")
        for table in (table for table in tables if len(table.rows)):
            batch = source.add_dataframe_asset(table.name).add_batch_definition_whole_dataframe(table.name)
            suite = context.suites.add(gx.ExpectationSuite(table.name, table.rules))
            definition = context.validation_definitions.add(
                gx.ValidationDefinition(name=table.name, data=batch, suite=suite)
            )
            result_format = {"result_format": "SUMMARY", "unexpected_index_column_names": ["file"]}
            result = definition.run(batch_parameters={"dataframe": table.rows}, result_format=result_format)
            results += [(table, rule_result) for rule_result in result.results]
        context.build_data_docs()
        for page in Path(site_directory).rglob("*.html"):
            page.write_bytes(_REMOTE_ASSET.sub(b"data:,", page.read_bytes()))
        shutil.copytree(site_directory, docs_directory, dirs_exist_ok=True)
    return results


def _create_context(site_directory: str) -> Any:
    backend = {"class_name": "TupleFilesystemStoreBackend", "base_directory": site_directory}
    builder = {"class_name": "SiteBuilder", "store_backend": backend, "show_how_to_buttons": False}
    config = DataContextConfig(
        store_backend_defaults=InMemoryStoreBackendDefaults(init_temp_docs_sites=False),
        data_docs_sites={"emberwatch": builder | {"site_index_builder": {"class_name": "DefaultSiteIndexBuilder"}}},
        progress_bars=ProgressBarsConfig(globally=False),
        analytics_enabled=False,
    )
    return gx.get_context(project_config=config, mode="ephemeral")


def _describe_failure(
    table: _Table, rule_result: Any, sources: list[SourceSummary], settings: ValidateSettings
) -> list[str]:
    rows = rule_result.result.get("partial_unexpected_index_list") or []
    if table.name == "sources":
        issues = {source["name"] or "data": source["issues"] for source in sources}
        return [format_limit_error(row["file"], row["set_aside_share"], settings, issues[row["file"]]) for row in rows]
    details = format_list(row["file"] for row in rows) or "  Add labelled images with `emberwatch data add PATH`."
    return [f"This expectation failed: {rule_result.expectation_config.description}.\n{details}"]
