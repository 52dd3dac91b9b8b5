"""Decide whether the best new version may replace the champion. This stage moves no alias."""

from dataclasses import asdict

from emberwatch.data.verdicts import read_verdicts
from emberwatch.pipeline.stage_entrypoint import WORKSPACE, stage_entrypoint
from emberwatch.registry.client import Registry
from emberwatch.registry.promotion import decide_promotion
from emberwatch.utils.files import read_json, write_json
from emberwatch.workspace.config import Config
from emberwatch.workspace.data_splits import load_samples
from emberwatch.workspace.layout import DATA, DECISION, REGISTERED, is_demo


@stage_entrypoint
def main(config: Config) -> str:
    registry = Registry(config.registry, WORKSPACE, is_demo(WORKSPACE))
    versions = [read_json(REGISTERED / f"{name}.json")["version"] for name in config.variants]
    test_samples = load_samples(WORKSPACE, "test")
    decision = decide_promotion(registry, versions, test_samples, config.gate, alarms=read_verdicts(DATA))
    write_json(DECISION, asdict(decision))
    return f"version {decision.version} {'passed' if decision.promoted else 'is not promoted'}"
