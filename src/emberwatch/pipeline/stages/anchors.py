"""Fit a variant's anchors to the training boxes."""

from emberwatch.data.anchors import compare_anchors
from emberwatch.pipeline.stage_entrypoint import WORKSPACE, stage_entrypoint
from emberwatch.utils.files import write_json
from emberwatch.workspace.config import Config
from emberwatch.workspace.data_splits import load_samples
from emberwatch.workspace.layout import ANCHORS


@stage_entrypoint
def main(config: Config, variant_name: str) -> str:
    variant = config.get_variant(variant_name)
    fits = compare_anchors(load_samples(WORKSPACE, "train"), variant.anchor_count, config.train.size, config.train.seed)
    if variant.anchors == "stock":
        fits["anchors"] = variant.get_stock_anchors(config.train.size)
    write_json(ANCHORS / f"{variant_name}.json", fits)
    ious = [fits[method]["mean_iou"] for method in ("kmeans_pp", "kmeans", "stock")]
    return "mean IoU {:.3f} (plain K-means {:.3f}, stock anchors {:.3f})".format(*ious)
