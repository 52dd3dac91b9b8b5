import subprocess
import sys
from importlib.metadata import version

import pytest
from PIL import Image


def test_version_option_prints_the_installed_version(run_command):
    assert run_command("--version") == (0, f"emberwatch {version('emberwatch')}\n", "")


def patch_missing_module(monkeypatch, name):
    def raise_error():
        raise ModuleNotFoundError(name=name)

    monkeypatch.setattr("emberwatch.cli.main.app", raise_error)


@pytest.mark.parametrize(("module", "extra"), [("bentoml", "serve"), ("torch", "all"), ("dvc.repo", "all")])
def test_missing_optional_dependency_names_its_extra(run_command, monkeypatch, module, extra):
    patch_missing_module(monkeypatch, module)
    assert f"needs the extra [{extra}]" in run_command("run")[2]


@pytest.mark.parametrize("module", ["emberwatch.workspace.stage", "users_own_module"])
def test_other_missing_module_is_not_reported_as_an_extra(run_command, monkeypatch, module):
    patch_missing_module(monkeypatch, module)
    with pytest.raises(ModuleNotFoundError):
        run_command("run")


@pytest.mark.slow
def test_detect_on_one_image_imports_no_slow_library(tmp_path):
    Image.new("RGB", (64, 64)).save(tmp_path / "a.jpg")
    command = [sys.executable, "-X", "importtime", "-m", "emberwatch", "detect", "a.jpg"]
    stderr = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stderr
    modules = {line.rpartition("|")[2].strip() for line in stderr.splitlines()}
    assert "cv2" in modules
    assert modules & {"av", "openvino", "httpx", "pi_heif", "apprise", "torch"} == set()
