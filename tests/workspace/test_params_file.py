import pytest

from emberwatch.errors import EmberwatchError
from emberwatch.paths import TEMPLATE_DIRECTORY
from emberwatch.workspace.config import load_config
from emberwatch.workspace.layout import PARAMS
from emberwatch.workspace.params_file import override_params, update_params
from emberwatch.workspace.yaml_io import read_yaml

PACKAGED = (TEMPLATE_DIRECTORY / PARAMS).read_text()


def test_assignment_changes_only_its_line(workspace):
    update_params(workspace, ["train.batch = 7"])
    changed = set((workspace / PARAMS).read_text().splitlines()) - set(PACKAGED.splitlines())
    assert changed == {"  batch: 7"}


def test_lists_and_new_variants_can_be_set(workspace):
    update_params(workspace, ["custom_variants.slim={base: yolov5s, width: 0.125}", "variants=[ember,slim]"])
    config = load_config(workspace)
    assert (config.variants, config.get_variant("slim").width) == (["ember", "slim"], 0.125)


@pytest.mark.parametrize("assignment", ["variants=[ember-half]", "train.scales=[1, 1]", "custom_variants={}"])
def test_block_style_values_can_be_replaced(workspace, assignment):
    (workspace / PARAMS).write_text(
        "variants:  # which\n- ember\ncustom_variants:  # mine\n  slim:\n    width: 0.1\n"
        "train:\n  scales:  # how\n  - 0.5\n  - 2\n  epochs: 3\nsplit:\n  seed: 4\n"
    )
    assert update_params(workspace, [assignment]) == load_config(workspace)
    assert load_config(workspace).split.seed == 4


def test_missing_keys_are_written_out_for_dvc(workspace):
    (workspace / PARAMS).write_text("train:\n  epochs: 3  # mine\n")
    update_params(workspace)
    expected = read_yaml(TEMPLATE_DIRECTORY / PARAMS)
    expected["train"]["epochs"] = 3
    assert read_yaml(workspace / PARAMS) == expected
    assert "# mine" in (workspace / PARAMS).read_text()


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("train.epoch=3", "Did you mean train.epochs"),
        ("train.epochs", "KEY=VALUE"),
        ("train.epochs.max=3", "not a section"),
        ("variants=[ember", "not valid YAML"),
        ("registry.tracking_uri=https://me:hunter2@mlflow.example", "credentials"),
    ],
)
def test_invalid_assignment_changes_nothing(workspace, assignment, message):
    with pytest.raises(EmberwatchError, match=message) as error:
        update_params(workspace, ["train.batch=7", assignment])
    assert (workspace / PARAMS).read_text() == PACKAGED
    assert "hunter2" not in str(error.value)


@pytest.mark.parametrize("edit", ["", "# edited edited_content the run\n"])
def test_failed_run_reverts_assignments_unless_the_file_was_edited(workspace, edit):
    with pytest.raises(KeyboardInterrupt), override_params(workspace, ["train.batch=7"]):
        edited_content = (workspace / PARAMS).read_text() + edit
        (workspace / PARAMS).write_text(edited_content)
        raise KeyboardInterrupt
    assert (workspace / PARAMS).read_text() == (edited_content if edit else PACKAGED)
