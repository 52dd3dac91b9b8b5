"""Mapping of a source's class names to fire and smoke."""

import re
from collections import Counter
from collections.abc import Iterable

from emberwatch import CLASSES
from emberwatch.data.formats.annotation import Annotation
from emberwatch.data.formats.yolo import NAMES_HINT
from emberwatch.data.settings import DROP, SourceOptions
from emberwatch.data.sources.path_conventions import normalize_name
from emberwatch.errors import EmberwatchError

# Dropping one of these would teach the model that a fire is background, and mapping it would be a guess.
_SYNONYMS = {
    **dict.fromkeys(("flame", "flames", "fires", "wildfire", "blaze", "fuego", "feu", "feuer", "fogo", "火"), "fire"),
    **dict.fromkeys(("smokes", "fume", "fumes", "plume", "humo", "fumée", "rauch", "fumaça", "烟"), "smoke"),
}
_MAX_LISTED_NAMES = 20


class ClassMap:
    def __init__(self, options: SourceOptions) -> None:
        self._names_by_id = {str(index): name for index, name in enumerate(options.names)}
        self._targets = {name: name for name in CLASSES}
        self._targets |= {_normalize_class_name(name): target for name, target in options.classes.items()}
        self._labels: dict[str, int | None] = {}

    def get_label(self, name: str) -> int | None:
        """Return the index in `CLASSES`, or None for a class that is dropped."""
        if name not in self._labels:
            target = self._get_target(name)
            self._labels[name] = CLASSES.index(target) if target in CLASSES else None
        return self._labels[name]

    def get_tag_label(self, name: str) -> int | None:
        """Return the index in `CLASSES` that a label of the whole image may denote, by a synonym too."""
        target = self._get_target(name) or _SYNONYMS.get(_normalize_class_name(name))
        return CLASSES.index(target) if target in CLASSES else None

    def check_classes(self, annotations: Iterable[Annotation], source: str) -> None:
        """Raise an error if dropping classes could turn fires into negatives. Each export is checked separately."""
        name_counts: dict[tuple[str, ...], Counter[str]] = {}
        for annotation in annotations:
            names = (region.name for region in annotation.regions if region.name and not region.is_tag)
            name_counts.setdefault(annotation.classes, Counter()).update(names)
        for declared_names, counts in name_counts.items():
            if unknown_names := [name for name, _ in counts.most_common() if not self._get_target(name)]:
                has_known_class = any(self.get_label(name) is not None for name in (*declared_names, *counts))
                self._check_unknown_names(unknown_names, has_known_class, source)

    def check_synonyms(self, annotations: Iterable[Annotation], source: str) -> None:
        """Raise an error if a source that is declared negative has boxes of an unmapped synonym of a class."""
        names = {region.name for item in annotations for region in item.regions if region.name and not region.is_tag}
        if synonyms := [name for name in names if not self._get_target(name) and self.get_tag_label(name) is not None]:
            self._check_unknown_names(sorted(synonyms), True, source)

    def _get_target(self, name: str) -> str | None:
        return self._targets.get(_normalize_class_name(self._names_by_id.get(name, name)))

    def _check_unknown_names(self, names: list[str], has_known_class: bool, source: str) -> None:
        if class_ids := sorted(name for name in names if name.isdigit() and name not in self._names_by_id):
            raise EmberwatchError(f"{source} has class ids without names: {', '.join(class_ids)}. {NAMES_HINT}")
        names = [self._names_by_id.get(name, name) for name in names]
        synonyms = {name: target for name in names if (target := _SYNONYMS.get(_normalize_class_name(name)))}
        example = " ".join(f'--map "{name}={target}"' for name, target in (synonyms or {names[0]: CLASSES[0]}).items())
        if not has_known_class:
            raise EmberwatchError(
                f"No class of {source} is fire or smoke: it has {', '.join(names[:_MAX_LISTED_NAMES])}. "
                f"Map its names, as in {example}, or pass --negatives if it shows no fire."
            )
        if synonyms:
            raise EmberwatchError(
                f"{source} has the class {', '.join(synonyms)}, which may mean fire or smoke. Map it with {example}, "
                f"or drop it with --map NAME={DROP}."
            )


def _normalize_class_name(name: str) -> str:
    return re.sub(r"[\W_]", "", normalize_name(name))
