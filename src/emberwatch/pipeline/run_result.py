"""The result of the last complete run, `build/outcome.json`, and the state of its promotion decision.

`gate` writes a decision, which is pending until `promote` has recorded its digest in the result. After that it never
promotes again, so that repeating `bento` or `promote` cannot undo a later manual `promote` or `rollback`.
"""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict

from emberwatch.paths import CHAMPION_MODEL
from emberwatch.utils.files import hash_file, read_json, write_json
from emberwatch.workspace.layout import DECISION, REGISTERED, RUN_RESULT

if TYPE_CHECKING:
    from emberwatch.registry.gate import PromotionDecision


class RunResult(TypedDict):
    name: str
    """The name of the registered model."""
    data_version: str
    explanation: str
    decision: str
    """The digest of the decision that was applied."""
    champion: str
    """The digest of the champion's file afterwards, or empty."""


def read_run_result(workspace: Path) -> RunResult | None:
    """Return None until a run has completed."""
    return read_json(workspace / RUN_RESULT) if (workspace / RUN_RESULT).exists() else None


def write_run_result(workspace: Path, name: str, data_version: str, explanation: str) -> None:
    result = RunResult(
        name=name,
        data_version=data_version,
        explanation=explanation,
        decision=_hash_decision(workspace),
        champion=_hash_champion(workspace),
    )
    write_json(workspace / RUN_RESULT, result)


def is_decision_applied(workspace: Path) -> bool:
    result = read_run_result(workspace)
    return result is not None and result["decision"] == _hash_decision(workspace)


def is_decision_refused(workspace: Path) -> bool:
    decision = read_json(workspace / DECISION)
    return not decision["promoted"] and not decision.get("awaiting_approval")


def read_pending_decision(workspace: Path) -> "PromotionDecision":
    """Return the gate's decision, with `promoted` cleared if it has been applied."""
    from emberwatch.registry.gate import PromotionDecision

    decision = PromotionDecision(**read_json(workspace / DECISION))
    return replace(decision, promoted=False) if is_decision_applied(workspace) else decision


def get_manual_promotion_id(workspace: Path) -> str:
    """Return a distinct string for each change of champion since the last run, or an empty one if there is none."""
    result, champion_digest = read_run_result(workspace), _hash_champion(workspace)
    return f"{result['decision']} {champion_digest}" if result and result["champion"] != champion_digest else ""


def _hash_decision(workspace: Path) -> str:
    """Include the registered runs, since version numbers start again in another registry."""
    return "-".join(map(hash_file, [workspace / DECISION, *sorted((workspace / REGISTERED).glob("*.json"))]))


def _hash_champion(workspace: Path) -> str:
    return hash_file(workspace / CHAMPION_MODEL) if (workspace / CHAMPION_MODEL).exists() else ""
