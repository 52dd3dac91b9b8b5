import pytest

from emberwatch.paths import LIBRARY_DIRECTORY, TEMPLATE_DIRECTORY
from emberwatch.utils.imports import find_missing_imports
from emberwatch.workspace.stage_dependencies import EXCLUDED_MODULES, LINK_DIRECTORY, find_library_dependencies

STAGE_SCRIPTS = sorted((TEMPLATE_DIRECTORY / "stages").glob("*.py"))


def test_excluded_modules_exist():
    assert [path for path in EXCLUDED_MODULES if not path.is_file()] == []


def test_stages_and_flows_import_only_defined_names():
    modules = [*STAGE_SCRIPTS, *(TEMPLATE_DIRECTORY / "flows").glob("*.py")]
    modules += (LIBRARY_DIRECTORY / "pipeline").rglob("*.py")
    assert [name for path in modules for name in find_missing_imports(path)] == []


@pytest.mark.parametrize(
    ("module", "expected_stages"),
    [
        ("data/splitting/assignment.py", {"split"}),
        ("data/report.html", {"describe"}),
        ("training/losses/task_aligned.py", {"train"}),
        ("export/quantization.py", {"export"}),
        ("cli/pipeline.py", set()),
    ],
)
def test_module_affects_only_its_stages(module, expected_stages):
    path = LIBRARY_DIRECTORY / module
    assert path.is_file()
    assert {script.stem for script in STAGE_SCRIPTS if path in find_library_dependencies([script])} == expected_stages


def test_links_include_the_service_and_the_shipped_weights(workspace):
    assert (workspace / LINK_DIRECTORY / "bento/service.application.py").is_file()
    assert (workspace / LINK_DIRECTORY / "start/shipped.ember.safetensors").is_file()
