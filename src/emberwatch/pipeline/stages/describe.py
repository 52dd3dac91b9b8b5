"""Write the HTML report of the data, its splits and the anchors."""

from emberwatch.data.report import write_report
from emberwatch.pipeline.stage_entrypoint import stage_entrypoint
from emberwatch.utils.files import read_json
from emberwatch.workspace.config import Config
from emberwatch.workspace.layout import ANCHORS, DATA, DATA_REPORTS, MANIFEST, SPLITS


@stage_entrypoint
def main(config: Config) -> str:
    anchors = {name: read_json(ANCHORS / f"{name}.json") for name in config.variants}
    write_report(DATA, MANIFEST, SPLITS, anchors, DATA_REPORTS / "report.html")
    return str(DATA_REPORTS / "report.html")
