"""Apply the gate's decision. This stage is last, so that a failed run does not change the champion."""

from emberwatch.pipeline.run_result import is_decision_applied, read_pending_decision, write_run_result
from emberwatch.pipeline.stage_entrypoint import WORKSPACE, stage_entrypoint
from emberwatch.registry.champion import describe_champion
from emberwatch.registry.client import Registry
from emberwatch.registry.promotion import apply_promotion
from emberwatch.workspace.config import Config
from emberwatch.workspace.data_versioning import read_data_version
from emberwatch.workspace.layout import REFIT_RESULT, is_demo


@stage_entrypoint
def main(config: Config) -> str:
    registry = Registry(config.registry, WORKSPACE, is_demo(WORKSPACE))
    decision = apply_promotion(registry, read_pending_decision(WORKSPACE))
    champion = describe_champion(registry)
    explanation = f"No model is new; {champion} stays." if is_decision_applied(WORKSPACE) else decision.explain()
    write_run_result(WORKSPACE, registry.name, read_data_version(WORKSPACE), explanation)
    REFIT_RESULT.unlink(missing_ok=True)
    return f"the champion is {champion}"
