import shutil

import pytest

from emberwatch.service.serving_directory import PACKAGED_DIRECTORY, select_serving_directory


@pytest.mark.parametrize(
    ("name", "content", "is_usable"),
    [
        ("page/style.css", "body { color: red }", True),
        ("page/index.html.new", "", False),
        ("service.py", "from emberwatch.workspace.lifetime import follow_owner", False),
    ],
)
def test_directory_of_another_release_is_replaced_by_packaged_one(tmp_path, caplog, name, content, is_usable):
    directory = shutil.copytree(PACKAGED_DIRECTORY, tmp_path / "serving")
    (directory / name).write_text(content)
    assert select_serving_directory(directory) == (directory if is_usable else PACKAGED_DIRECTORY)
    assert (name in caplog.text) != is_usable
