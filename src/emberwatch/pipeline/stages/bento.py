"""Build the Bento with the model that is the champion once the gate's decision is applied."""

from pathlib import Path

from emberwatch.pipeline.run_result import read_pending_decision
from emberwatch.pipeline.stage_entrypoint import WORKSPACE, stage_entrypoint
from emberwatch.registry.client import Registry
from emberwatch.registry.promotion import get_model_after_promotion
from emberwatch.service.bento import build_bento
from emberwatch.workspace.config import Config
from emberwatch.workspace.layout import BENTO, is_demo


@stage_entrypoint
def main(config: Config) -> str:
    model = get_model_after_promotion(
        Registry(config.registry, WORKSPACE, is_demo(WORKSPACE)), read_pending_decision(WORKSPACE)
    )
    return f"{build_bento(model, BENTO, Path('serving'))} in {BENTO}"
