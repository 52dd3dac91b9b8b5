"""Learning from operators' verdicts without training: only the champion's verifier head is refitted.

This replaces the stages while verdicts are the only change, and at a site without labelled fires, whose `towers/`
fine-tunes the plume network too. `build/refit.json` records the last refit, until the stages next complete.
"""

from pathlib import Path
from typing import TypedDict

from emberwatch.data.settings import VERDICTS_SOURCE
from emberwatch.data.sources.file_index import index_directory
from emberwatch.data.sources.image_metadata import METADATA_CACHE_FILE
from emberwatch.data.store import read_sources
from emberwatch.data.verdicts import read_verdicts
from emberwatch.paths import get_default_model_path
from emberwatch.pipeline.run_result import is_decision_refused, read_run_result
from emberwatch.pipeline.stage_execution import find_stage_changes
from emberwatch.utils.files import hash_bytes, hash_file, read_json, write_json
from emberwatch.workspace import layout
from emberwatch.workspace.config import load_config
from emberwatch.workspace.data_splits import load_samples
from emberwatch.workspace.data_versioning import find_changed_sources, read_data_version
from emberwatch.workspace.git import commit_snapshot

CHAMPION_STAGES = ("bento", "promote")
"""The stages that a refit makes stale, and whose work it does itself."""


class RefitResult(TypedDict):
    inputs: dict[str, object]
    """The data version, a digest of `towers/`, and the settings."""
    explanation: str
    champion: str
    """The digest of the model in the Bento, or empty if it is not built yet."""


def is_refit_sufficient(workspace: Path) -> bool:
    """Return True if no image has a box, or if only verdicts have changed since the last complete run."""
    if _is_refit_only_site(workspace):
        return True
    run_result = read_run_result(workspace)
    if run_result is None or layout.is_demo(workspace):
        return False
    changed_sources = find_changed_sources(workspace, run_result["data_version"])
    if changed_sources - {VERDICTS_SOURCE} or not (changed_sources or read_refit_result(workspace)):
        return False
    changes = find_stage_changes(workspace)
    return all(paths == {str(layout.DATA)} for stage, paths in changes.items() if stage not in CHAMPION_STAGES)


def is_refit_current(workspace: Path) -> bool:
    result = read_refit_result(workspace)
    return result is not None and result["inputs"] == _describe_inputs(workspace)


def read_refit_result(workspace: Path) -> RefitResult | None:
    return read_json(workspace / layout.REFIT_RESULT) if (workspace / layout.REFIT_RESULT).exists() else None


def read_last_explanation(workspace: Path) -> str:
    """Return the explanation of the last complete run, followed by that of any later refit."""
    results = (read_run_result(workspace), read_refit_result(workspace))
    return "\n".join(result["explanation"] for result in results if result)


def refit_after_refusal(workspace: Path) -> None:
    """Refit if the gate refused the trained model, so that the verdicts take effect regardless."""
    if read_verdicts(workspace / layout.DATA) and is_decision_refused(workspace):
        run_refit(workspace)


def run_refit(workspace: Path) -> str | None:
    """Refit, register, gate and promote, and rebuild the Bento. Return an explanation, or None if nothing changed."""
    result, inputs = read_refit_result(workspace), _describe_inputs(workspace)
    explanation = None
    if result is None or result["inputs"] != inputs:
        has_new_towers = result is None or result["inputs"].get("towers") != inputs["towers"]
        explanation = _refit_champion(workspace, has_new_towers)
        result = RefitResult(inputs=inputs, explanation=explanation, champion="")
        write_json(workspace / layout.REFIT_RESULT, result)
    model_path = get_default_model_path(workspace)
    if result["champion"] != hash_file(model_path) or not (workspace / layout.BENTO).exists():
        from emberwatch.service.bento import build_bento

        build_bento(model_path, workspace / layout.BENTO, workspace / "serving")
        result["champion"] = hash_file(model_path)
        write_json(workspace / layout.REFIT_RESULT, result)
        return explanation or "The Bento is rebuilt with the champion."
    return explanation


def _refit_champion(workspace: Path, has_new_towers: bool) -> str:
    from emberwatch.registry.client import Registry
    from emberwatch.registry.plume_refit import refit_plume_network
    from emberwatch.registry.promotion import apply_promotion
    from emberwatch.registry.refit import refit_champion

    config = load_config(workspace)
    registry = Registry(config.registry, workspace)
    is_refit_only = _is_refit_only_site(workspace)
    evidence = read_verdicts(workspace / layout.DATA), [] if is_refit_only else load_samples(workspace, "test")
    lineage = read_data_version(workspace), commit_snapshot(workspace)
    explanations = []
    if decision := refit_champion(registry, *evidence, config.verifier, config.gate, *lineage):
        explanations.append(apply_promotion(registry, decision).explain())
    if is_refit_only and has_new_towers and _list_tower_files(workspace):
        towers = workspace / layout.TOWERS
        if decision := refit_plume_network(registry, towers, *evidence, config.plumes, config.gate, *lineage):
            explanations.append(apply_promotion(registry, decision).explain())
    return "\n".join(explanations) or "The refit does not change the champion."


def _is_refit_only_site(workspace: Path) -> bool:
    """Return True if there are verdicts or tower sequences, and no real image has a box to train a detector on."""
    if VERDICTS_SOURCE not in layout.list_source_names(workspace) and not _list_tower_files(workspace):
        return False
    if layout.is_demo(workspace):
        return True
    sources = read_sources(workspace / layout.DATA, workspace / METADATA_CACHE_FILE)
    return not any(entry.boxes for _, dataset in sources for entry in dataset.entries)


def _list_tower_files(workspace: Path) -> list[tuple[str, int]]:
    """Return the relative path and the size of each file in `towers/`."""
    files = index_directory(workspace / layout.TOWERS) if (workspace / layout.TOWERS).is_dir() else {}
    return sorted((name, Path(path).stat().st_size) for name, path in files.items())


def _describe_inputs(workspace: Path) -> dict[str, object]:
    config = load_config(workspace)
    return {
        "data_version": read_data_version(workspace),
        "towers": hash_bytes(repr((_list_tower_files(workspace), config.plumes)).encode()),
        **config.dump_sections("verifier", "gate", "registry"),
    }
