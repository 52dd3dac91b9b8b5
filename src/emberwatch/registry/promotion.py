"""The decision on a challenger, and its application. The two are separate, so that a failed run promotes nothing."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path

from emberwatch.adaptation.alarm_outcomes import write_alarm_outcomes
from emberwatch.adaptation.features import FEATURE_CACHE_FILE
from emberwatch.cameras.settings import CamerasConfig
from emberwatch.cameras.settings_loader import load_cameras_config
from emberwatch.data.verdicts import Verdict
from emberwatch.errors import EmberwatchError
from emberwatch.events.store import EventStore
from emberwatch.events.types import create_event
from emberwatch.paths import CAMERAS_FILE, SHIPPED_MODEL
from emberwatch.registry.artifacts import download_artifacts, get_champion_file
from emberwatch.registry.champion import (
    FORCED_TAG,
    ROLLED_BACK_TAG,
    describe_champion,
    find_rolled_back_ancestor,
    format_timestamp,
    iterate_former_champions,
    log_gate_event,
    set_champion,
    sync_champion,
)
from emberwatch.registry.client import ModelVersion, Registry, translate_errors
from emberwatch.registry.gate import GateEvidence, GateResult, PromotionDecision, evaluate_challenger
from emberwatch.registry.settings import GateSettings
from emberwatch.sample import Sample
from emberwatch.utils.files import hash_file
from emberwatch.utils.sampling import sample_evenly

MAX_COMPARED_FORMER_CHAMPIONS = 6


@translate_errors()
def decide_promotion(
    registry: Registry,
    versions: Sequence[str],
    test: Sequence[Sample],
    gate: GateSettings,
    force: bool = False,
    alarms: Sequence[Verdict] = (),
    approved: bool = False,
) -> PromotionDecision:
    """Put the best of `versions` through the gate, and log the decision. The alias does not move yet."""
    sync_champion(registry)
    challenger = max(map(registry.get_version, versions), key=lambda item: _get_ranking_key(registry, item, gate))
    model, champion = download_artifacts(registry, challenger.run_id), get_champion_file(registry)
    if champion == model:
        result = GateResult(notes=["It was the champion already."])
    elif reason := _describe_rollback(registry, challenger):
        result = GateResult(reasons=[reason])
    else:
        evidence = GateEvidence(test, alarms, _load_cameras(registry), registry.workspace / FEATURE_CACHE_FILE)
        result = evaluate_challenger(model, champion, evidence, gate, _select_former_champions(registry))
    awaiting_approval = gate.approval and not (result.reasons or approved or force or champion == model)
    decision = PromotionDecision(
        name=registry.name,
        version=challenger.version,
        promoted=force or not (result.reasons or awaiting_approval),
        champion=describe_champion(registry),
        champion_file=hash_file(champion) if champion else "",
        reasons=result.reasons,
        notes=result.notes,
        checks=[asdict(check) for check in result.checks],
        forced=force and bool(result.reasons),
        awaiting_approval=awaiting_approval,
        alarms=result.alarms,
    )
    if champion != model:
        _log_decision(registry, challenger, decision)
        _publish_alarm_outcomes(registry, replace(decision, promoted=False))
    if awaiting_approval and not registry.demo:
        _announce_pending_promotion(registry, decision)
    return decision


@translate_errors()
def get_model_after_promotion(registry: Registry, decision: PromotionDecision) -> Path:
    """Return the file that is the champion once `decision` is applied."""
    sync_champion(registry)
    if _revalidate_decision(registry, decision).promoted:
        return download_artifacts(registry, registry.get_version(decision.version).run_id)
    return get_champion_file(registry) or SHIPPED_MODEL


@translate_errors()
def apply_promotion(registry: Registry, decision: PromotionDecision) -> PromotionDecision:
    """Apply `decision` unless the champion changed since. A repeated call finishes an interrupted one."""
    with registry.lock:
        sync_champion(registry)
        decision = _revalidate_decision(registry, decision)
        if decision.promoted:
            set_champion(registry, registry.get_version(decision.version), decision.forced)
            if decision.alarms:
                _publish_alarm_outcomes(registry, decision)
    return decision


def _get_ranking_key(registry: Registry, version: ModelVersion, gate: GateSettings) -> tuple[bool, float]:
    """Rank variants on the validation images, so that the test images judge only one model."""
    run = registry.get_active_run(version.run_id)
    metrics = run.data.metrics if run else {}
    return metrics.get("latency_ms", 0) <= (gate.max_latency_ms or math.inf), metrics.get("val_map50", 0)


def _describe_rollback(registry: Registry, version: ModelVersion) -> str | None:
    """Return a reason if `version`, an identical model or one of its ancestors was rolled back."""
    if ancestor := find_rolled_back_ancestor(registry, version.run_id):
        subject = "It" if ancestor.version == version.version else f"It descends from version {ancestor.version}, which"
        return f"{subject} was rolled back at {ancestor.tags[ROLLED_BACK_TAG]}."
    for other in registry.list_versions():
        if ROLLED_BACK_TAG in other.tags and _get_model_digest(other) == _get_model_digest(version):
            return (
                f"It is identical to version {other.version}, which was rolled back at {other.tags[ROLLED_BACK_TAG]}."
            )
    return None


def _get_model_digest(version: ModelVersion) -> str:
    return version.tags.get("source", version.run_id).partition("-")[0]


def _select_former_champions(registry: Registry) -> dict[str, Path]:
    """Return the former champions, oldest first, back to the last forced promotion, which accepted its losses."""
    champion = registry.get_champion()
    if not champion or FORCED_TAG in champion.tags:
        return {}
    forced_numbers = {version.version for version in registry.list_versions() if FORCED_TAG in version.tags}
    models = []
    for entry, path in iterate_former_champions(registry, champion.version):
        models.append((f"version {entry}" if entry.isdigit() else "the first champion", path))
        if entry in forced_numbers:
            break
    return dict(sample_evenly(models[::-1], MAX_COMPARED_FORMER_CHAMPIONS))


def _load_cameras(registry: Registry) -> CamerasConfig:
    """Return the site's alarm rules, or the defaults if cameras.yaml cannot be loaded here, as without its secrets."""
    with suppress(EmberwatchError, OSError):
        return load_cameras_config(registry.workspace / CAMERAS_FILE)
    return CamerasConfig()


def _revalidate_decision(registry: Registry, decision: PromotionDecision) -> PromotionDecision:
    champion = registry.get_champion()
    if not decision.promoted or (champion and champion.version == decision.version):
        return decision
    champion_file = get_champion_file(registry)
    reason = None if decision.forced else _describe_rollback(registry, registry.get_version(decision.version))
    if not reason and (hash_file(champion_file) if champion_file else "") != decision.champion_file:
        reason = f"The champion has changed since. Test it again with `emberwatch promote {decision.version}`."
    if not reason:
        return decision
    return replace(decision, promoted=False, champion=describe_champion(registry), reasons=[reason], notes=[])


def _log_decision(registry: Registry, version: ModelVersion, decision: PromotionDecision) -> None:
    if decision.promoted:
        outcome = "forced" if decision.forced else "passed"
    else:
        outcome = "awaiting approval" if decision.awaiting_approval else "refused"
    log_gate_event(registry, version, outcome, asdict(decision))
    registry.client.update_model_version(registry.name, version.version, replace(decision, alarms={}).explain()[:5000])
    if registry.get_active_run(version.run_id):
        registry.client.set_tag(version.run_id, "gate_reason", " ".join(decision.reasons or decision.notes)[:5000])
        for check in decision.checks:
            if not check["scope"]:
                registry.client.log_metric(version.run_id, f"gate_{check['measure']}", check["challenger"])
                registry.client.log_metric(version.run_id, f"gate_champion_{check['measure']}", check["champion"])


def _publish_alarm_outcomes(registry: Registry, decision: PromotionDecision) -> None:
    if not registry.demo:
        model = registry.get_version(decision.version).tags.get("file_version", "")
        write_alarm_outcomes(registry.state_directory, model, format_timestamp(), decision.promoted, decision.alarms)


def _announce_pending_promotion(registry: Registry, decision: PromotionDecision) -> None:
    reason = f"Version {decision.version} passed the gate. To approve it: emberwatch promote {decision.version}"
    with EventStore(registry.state_directory) as store:
        store.announce_event(create_event("promotion_pending", reason=reason, version=decision.version))
