"""False alarms per camera-hour, beside recall and time to alarm, with and without the verifier.

    python benchmarks/false_alarms.py CLIPS... [--model FILE] [--sweep]

Each of CLIPS has `fire/` and `no-fire/`. `--sweep` adds variants of the rule, for tuning: use it on other footage than
the one to report. All variants share one pass over each clip, with its detections and verdicts.
"""

import argparse
from collections import Counter
from pathlib import Path

from emberwatch import Detector
from emberwatch.cameras.settings import CameraSettings
from emberwatch.evaluation.clip_scoring import ClipScore, score_clip
from emberwatch.evaluation.clips import list_clips, scale_rule, summarize_clips
from emberwatch.paths import SHIPPED_MODEL


def create_variants(detector: Detector, sweep: bool) -> dict[str, CameraSettings]:
    variants = {"Default": CameraSettings(), "Without the verifier": CameraSettings(rule={"verify": False})}
    if sweep:
        for factor in (0.75, 1.5):
            variants[f"Thresholds x{factor}"] = scale_rule(CameraSettings(), detector, factor, 1)
        for hold_s in (0.3, 1.0):
            variants[f"hold_s {hold_s}"] = CameraSettings(rule={"hold_s": hold_s})
        for score in (0, 1):
            variants[f"sure_* {score}"] = CameraSettings(rule={"sure_fire": score, "sure_smoke": score})
    return variants


def format_row(name: str, scores: list[ClipScore]) -> str:
    summary = summarize_clips(scores)
    fires = [score for score in scores if score.fire]
    delays_s = [score.time_to_alarm_s for score in fires if score.time_to_alarm_s is not None]
    low, high = summary["false_alarms_per_hour_interval"] or (0, 0)
    cells = [
        name,
        f"{summary['false_alarms']} in {60 * summary['quiet_hours']:.1f} min",
        f"{summary['false_alarms_per_hour'] or 0:.1f} ({low:.1f} to {high:.1f})",
        f"{len(delays_s)} of {len(fires)}",
        str(sum(score.alarms for score in fires)),
        f"{summary['median_time_to_alarm_s']:.2f}; {max(delays_s):.2f}" if delays_s else "",
        str(sum(score.rejected for score in scores)),
    ]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("directories", nargs="+", type=Path, metavar="CLIPS")
    parser.add_argument("--model", type=Path, default=SHIPPED_MODEL)
    parser.add_argument("--sweep", action="store_true")
    arguments = parser.parse_args()
    detector = Detector(arguments.model, threads=1)
    variants = create_variants(detector, arguments.sweep)
    clip_scores = [
        score_clip(clip, clip.relative_to(directory).as_posix(), onset_s, detector, list(variants.values()))
        for directory in arguments.directories
        for clip, onset_s in list_clips(directory).items()
    ]
    scores = {name: [row[index] for row in clip_scores] for index, name in enumerate(variants)}
    print(f"Model {detector.version}, {len(clip_scores)} clips\n")
    print(
        "| Rule | False alarms | Per camera-hour (95% interval) | Fire clips that alarm | Their alarms "
        "| Median; worst delay, s | Rejections |\n" + "|---" * 7 + "|"
    )
    for name in variants:
        print(format_row(name, scores[name]))
    print()
    for name in variants:
        counts = Counter({score.clip: score.false_alarms for score in scores[name] if score.false_alarms})
        missed = [score.clip for score in scores[name] if score.fire and score.time_to_alarm_s is None]
        if counts or missed:
            print(f"{name}: false alarms in {dict(counts.most_common(8))}; missed {missed}")


if __name__ == "__main__":
    main()
