"""Fine-tune the distant-smoke network on `towers/`, and store the better one in the file that is registered."""

from emberwatch.adaptation.plume_stage import attach_plume_network
from emberwatch.pipeline.stage_entrypoint import stage_entrypoint
from emberwatch.utils.files import write_json
from emberwatch.workspace import layout
from emberwatch.workspace.config import Config


@stage_entrypoint
def main(config: Config, variant_name: str) -> str:
    model_directory = layout.MODELS / variant_name
    metrics = attach_plume_network(
        model_directory / layout.VERIFIED_MODEL,
        model_directory / layout.FINAL_MODEL,
        layout.find_model_file(variant_name, layout.START_MODEL),
        layout.TOWERS,
        config.plumes,
    )
    write_json(layout.MODEL_REPORTS / variant_name / "plumes.json", metrics)
    if not metrics:
        return f"no sequences in {layout.TOWERS}/"
    return f"the new network is {'better' if metrics['plume_network_replaced'] else 'refused'}"
