"""Retraining from operators' verdicts alone: the champion's verifier head is refitted, and its detector is kept."""

import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from emberwatch.adaptation.features import FEATURE_CACHE_FILE, FeatureCache
from emberwatch.adaptation.marks import SiteHead, learn_verdicts, list_base_heads
from emberwatch.adaptation.settings import VerifierSettings
from emberwatch.data.verdicts import Verdict
from emberwatch.export.metadata import write_metadata
from emberwatch.paths import SHIPPED_MODEL
from emberwatch.registry.artifacts import MODEL_FILE_NAME, WEIGHTS_SUFFIX, get_champion_file
from emberwatch.registry.champion import sync_champion
from emberwatch.registry.client import Registry, translate_errors
from emberwatch.registry.gate import PromotionDecision
from emberwatch.registry.promotion import decide_promotion
from emberwatch.registry.run_logging import Candidate, register_candidate
from emberwatch.registry.settings import GateSettings
from emberwatch.runtime.detector import Detector
from emberwatch.sample import Sample


@translate_errors()
def refit_champion(
    registry: Registry,
    alarms: Sequence[Verdict],
    test: Sequence[Sample],
    settings: VerifierSettings,
    gate: GateSettings,
    data_version: str,
    commit: str = "",
) -> PromotionDecision | None:
    """Register the champion with a head that has learned `alarms`, and gate it. Return None if nothing is new."""
    started_at = time.time()
    sync_champion(registry)
    champion = Detector(get_champion_file(registry) or SHIPPED_MODEL)
    if not settings.enabled:
        return None
    decision = None
    for base_head in list_base_heads(champion):
        with FeatureCache(registry.workspace / FEATURE_CACHE_FILE) as cache:
            site_head = learn_verdicts(base_head, champion, alarms, settings, cache)
        verifier = site_head.to_dict() if site_head.learned_alarms or champion.info.verifier else {}
        if verifier == champion.info.verifier and not _has_skipped_marks(site_head, alarms):
            return None
        with tempfile.TemporaryDirectory() as directory:
            model = Path(directory, MODEL_FILE_NAME)
            write_metadata(champion.path, model, verifier=verifier)
            params = {"method": "verifier refit", "verifier": settings.model_dump()}
            metrics = {"verifier_mark_units": site_head.mark_unit_count, "marks": len(site_head.learned_alarms)}
            candidate = make_refit_candidate(model, champion.path, params, metrics, data_version, commit, started_at)
            version = register_candidate(registry, candidate, [], test).version
        decision = decide_promotion(registry, [version], test, gate, alarms=alarms)
        if not decision.reasons:
            break
    return decision


def make_refit_candidate(
    model: Path,
    champion: Path,
    params: dict[str, Any],
    metrics: Mapping[str, float],
    data_version: str,
    commit: str,
    started_at: float,
) -> Candidate:
    """Describe `model`, a copy of `champion` with the same detector, and clear the lineage that it copied."""
    write_metadata(model, model, run_id="", commit="", data_version="")
    weights = champion.with_suffix(WEIGHTS_SUFFIX)
    return Candidate(
        model=model,
        weights=weights if weights.exists() else None,
        started_from=None,
        params=params,
        metrics=dict(metrics),
        history=[],
        data_version=data_version,
        commit=commit,
        start_model=champion,
        started_at=started_at,
    )


def _has_skipped_marks(site_head: SiteHead, alarms: Sequence[Verdict]) -> bool:
    """Return True if a mark was not learned. The gate's report then tells the operator which, and why."""
    return any(alarm.kind == "false" and alarm.id not in site_head.learned_alarms for alarm in alarms)
