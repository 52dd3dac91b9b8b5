"""Retraining from tower sequences alone: the champion gets a new plume network, and its detector is kept."""

import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from emberwatch.adaptation.plume_stage import attach_plume_network
from emberwatch.data.verdicts import Verdict
from emberwatch.paths import SHIPPED_MODEL
from emberwatch.plumes.settings import PlumeSettings
from emberwatch.registry.artifacts import MODEL_FILE_NAME, get_champion_file
from emberwatch.registry.champion import sync_champion
from emberwatch.registry.client import Registry, translate_errors
from emberwatch.registry.gate import PromotionDecision
from emberwatch.registry.promotion import decide_promotion
from emberwatch.registry.refit import make_refit_candidate
from emberwatch.registry.run_logging import register_candidate
from emberwatch.registry.settings import GateSettings
from emberwatch.sample import Sample


@translate_errors()
def refit_plume_network(
    registry: Registry,
    sequences_directory: Path,
    alarms: Sequence[Verdict],
    test: Sequence[Sample],
    settings: PlumeSettings,
    gate: GateSettings,
    data_version: str,
    commit: str = "",
) -> PromotionDecision | None:
    """Register the champion with a better plume network, and gate it. Return None if training gave no better one."""
    started_at = time.time()
    sync_champion(registry)
    champion = get_champion_file(registry) or SHIPPED_MODEL
    with tempfile.TemporaryDirectory() as directory:
        model = Path(directory, MODEL_FILE_NAME)
        metrics = attach_plume_network(champion, model, champion, sequences_directory, settings)
        if not metrics.get("plume_network_replaced"):
            return None
        params = {"method": "plume refit", "plumes": settings.model_dump()}
        candidate = make_refit_candidate(model, champion, params, metrics, data_version, commit, started_at)
        version = register_candidate(registry, candidate, [], test).version
    return decide_promotion(registry, [version], test, gate, alarms=alarms)
