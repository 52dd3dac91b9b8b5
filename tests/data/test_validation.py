import pytest

from emberwatch import EmberwatchError
from emberwatch.data.manifest import IMAGES_FILE, read_entries, write_entries
from emberwatch.data.settings import ValidateSettings
from emberwatch.data.validation import validate_dataset
from tests.data.exports import (
    EXPECTED_BOXES,
    make_yolo_export,
    write_files,
)

pytestmark = pytest.mark.slow


def run_validation(stages, limit=0.05):
    return validate_dataset(stages.manifest, ValidateSettings(max_set_aside=limit), stages.root / "docs")


def test_set_aside_limit_failure_names_the_files(stages, capfd):
    write_files(
        stages.data / "site",
        make_yolo_export(EXPECTED_BOXES) | {"labels/gone.txt": "", "labels/a.txt": "2 .5 .5 .1 .1\n2 7 7 1 1"},
    )
    stages.run_ingest()
    with pytest.raises(
        EmberwatchError, match=r"(?s)50\.0%.*site/labels/gone\.txt: there is no.*site/labels/a\.txt:2: "
    ):
        run_validation(stages)
    index = (stages.root / "docs" / "index.html").read_text()
    assert "sources" in index
    assert "amazonaws" not in index
    assert run_validation(stages, limit=0.5) == {"expectations": 11, "set_aside_share": 0.5}
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (make_yolo_export({"a.jpg": []}), "Some image shows fire or smoke"),
        (make_yolo_export({"a.jpg": []}) | {"images/a.jpg": "broken"}, r"(?s)100\.0%.*images/a\.jpg"),
    ],
)
def test_data_without_boxes_fails(stages, files, message):
    write_files(stages.data, files)
    stages.run_ingest()
    with pytest.raises(EmberwatchError, match=message):
        run_validation(stages)


def test_failed_expectation_names_the_image(stages):
    write_files(stages.data, make_yolo_export(EXPECTED_BOXES))
    stages.run_ingest()
    entries = read_entries(stages.manifest / IMAGES_FILE)
    entries[0].boxes[0] = (20, 10, 900, 50)
    write_entries(stages.manifest / IMAGES_FILE, entries)
    with pytest.raises(EmberwatchError, match=r"right edge is inside its image\.\n  images/a\.jpg"):
        run_validation(stages)
