"""The drift status of one camera, as numbers and as sentences."""

from dataclasses import dataclass
from typing import Any, Literal

DriftState = Literal["learning", "steady", "drift"]

REASONS = {
    "covered": "The camera is covered, or too dark to see: much of its view is gone.",
    "moved": "The camera has moved: the scene is no longer where it was.",
    "defocused": "The camera is defocused: fine detail has blurred away.",
    "fogged": "The view is fogged: haze or a dirty lens has washed out the contrast.",
    "tinted": "The image is tinted: its colours have shifted.",
    "changed": "The scene has changed: the detector responds to it differently.",
}
CHANGES = tuple(REASONS)
_STATE_DESCRIPTIONS = {"learning": "It is still learning its baseline.", "steady": "It matches its baseline."}
_FAMILIARITY = {
    True: "The view is unlike the images that the model was trained on: label some of its frames.",
    False: "The view is like the images that the model was trained on.",
    None: "The model carries no summary of its training images to compare the view with.",
}


@dataclass(frozen=True)
class Change:
    kind: str
    strength: float
    """The size of the effect, where 1 is the limit."""

    @property
    def text(self) -> str:
        return REASONS[self.kind]


def select_changes(strengths: dict[str, float]) -> tuple[Change, ...]:
    """Return the changes that exceed their limit, strongest first."""
    changes = (Change(kind, strength) for kind, strength in strengths.items() if strength > 1)
    return tuple(sorted(changes, key=lambda change: -change.strength))


@dataclass(frozen=True)
class DriftStatus:
    state: DriftState = "learning"
    changes: tuple[Change, ...] = ()
    lighting: str = "day"
    novelty: float | None = None
    """The distance from the training images, where 1 is the limit. None: the model carries no reference."""

    @property
    def drift(self) -> bool:
        return self.state == "drift"

    @property
    def unfamiliar(self) -> bool | None:
        return None if self.novelty is None else self.novelty > 1

    def format_sentences(self) -> list[str]:
        """Return a sentence for each change, and one on the view's familiarity."""
        reasons = [f"{change.text} ({change.strength:.1f} times the limit)" for change in self.changes]
        return [*(reasons or [_STATE_DESCRIPTIONS[self.state]]), _FAMILIARITY[self.unfamiliar]]

    def to_dict(self) -> dict[str, Any]:
        return {
            "drift": self.drift,
            "state": self.state,
            "reasons": [change.text for change in self.changes],
            "changes": {change.kind: round(change.strength, 2) for change in self.changes},
            "lighting": self.lighting,
            "unfamiliar": self.unfamiliar,
            "novelty": None if self.novelty is None else round(self.novelty, 2),
        }

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> "DriftStatus":
        changes = tuple(Change(kind, strength) for kind, strength in fields["changes"].items())
        return cls(fields["state"], changes, fields["lighting"], fields["novelty"])
