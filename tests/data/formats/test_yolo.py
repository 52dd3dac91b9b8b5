import pytest

from emberwatch import EmberwatchError
from tests.data.exports import (
    get_boxes,
    read_source,
    write_files,
)

ROW = "1 0.2 0.3 0.2 0.4\n"
FIRE = {"a.jpg": [("fire", (20, 10, 60, 50))]}
NAMES = {"classes.txt": "smoke\nfire\n"}
PAIR = {"a.jpg": None, "a.txt": ROW}


@pytest.mark.parametrize(
    "row",
    [
        "1\t0.2\t0.3\t0.2\t0.4",
        "  1.0  2e-1 .3 0.20 0.4  ",
        "1.000000000000000000e+00 0.2 0.3 0.2 0.4",
        "1,0.2,0.3,0.2,0.4",
        "1, 0.2, 0.3, 0.2, 0.4",
        "1;0,2;0,3;0,2;0,4",
        "1 0.2 0.3 0.2 0.4 0.93",
        "1 0.2 0.3 0.2 0.4 0.93 1",
        "1 0.2 0.3 0.2 0.4 0.93 17",
        "1 0.2 0.3 0.2 0.4 0.9 0.9 2 0 0 0",
        "1 0.2 0.3 -0.2 -0.4",
        "1 0.1 0.1 0.3 0.2 0.2 0.5 0.93",
        "1 0.1 0.3 0.2 0.1 0.3 0.3 0.2 0.5",
        "fire 0.00 0 0.00 20 10 60 50 0 0 0 0 0 0 0",
        "imagesource:none\n20 30 40 10 60 30 40 50 fire 0",
        "Fire 0.2 0.3 0.2 0.4",
        "1 0.1 0.1 0.3 0.2 0.2 0.5",
        ROW + ROW,
    ],
)
def test_row_variants_give_the_same_box(tmp_path, row):
    assert get_boxes(read_source(tmp_path, NAMES | PAIR | {"a.txt": row})) == FIRE


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        ("1 0.2 0.3 0.2", "3 numbers are neither a box nor a polygon"),
        ("1 0.2 nan 0.2 0.4", "'nan' is not a number"),
        (
            "1 0.2 0.3 0.2 0.4 45",
            "the last column, 45, is not a confidence and may be a rotation. "
            "Remove it, or export the four corners (YOLO OBB)",
        ),
        ("2 0.2 0.3 0.2 0.4", "class 2 has no name among smoke, fire"),
        ("1 40 30 40 40", "the box [4000, 1000, 12000, 5000] lies outside the image of 200×100"),
    ],
)
def test_invalid_rows_are_named_by_line(tmp_path, row, reason):
    dataset = read_source(tmp_path, NAMES | PAIR | {"a.txt": f"{ROW}\n{row}\n"})
    assert (get_boxes(dataset), [str(issue) for issue in dataset.issues]) == (FIRE, [f"a.txt:3: {reason}"])


@pytest.mark.parametrize(
    "names",
    [
        {"data.yaml": "names:\n- smoke\n- fire\nnc: 2\n"},
        {"data.yml": "names:\n\t1: fire  # flames\n\t0: smoke\n"},
        {"data.yaml": "path: \"C:\\Users\\me\"\nnames: [\n  'smoke',\n  'fire'\n]\n"},
        {"data.yaml": '{"nc": 2, "names": ["smoke", "fire"]}'},
        {"config/fire.yaml": "names: [no, fire]", "config/other.yaml": "a: [b"},
        {"obj.names": "smoke\nfire"},
        {"labels/classes.txt": "1 fire\n0 smoke\n"},
    ],
)
def test_name_list_variants_are_read(tmp_path, names):
    assert get_boxes(read_source(tmp_path, PAIR | names)) == FIRE


@pytest.mark.parametrize(
    ("image", "label"),
    [
        ("images/train/a.jpg", "labels/train/a.txt"),
        ("train/images/a.jpg", "train/labels/a.txt"),
        ("photos/a.jpg", "boxes/a.txt"),
        ("a.jpg", "labels/a.txt"),
    ],
)
def test_directory_layouts_are_matched(tmp_path, image, label):
    assert get_boxes(read_source(tmp_path, NAMES | {image: None, label: ROW})) == FIRE


def test_ids_without_names_raise(tmp_path):
    with pytest.raises(EmberwatchError, match="--names"):
        read_source(tmp_path, PAIR)
    assert get_boxes(read_source(tmp_path, names=("smoke", "fire"))) == FIRE


def test_conflicting_name_lists_raise(tmp_path):
    with pytest.raises(EmberwatchError, match="name class 0 differently"):
        read_source(tmp_path, NAMES | PAIR | {"data.yaml": "names: [fire, smoke]"})


def test_each_export_uses_only_its_own_names(tmp_path):
    write_files(tmp_path / "first", NAMES | PAIR)
    write_files(tmp_path / "second", PAIR)
    with pytest.raises(EmberwatchError, match=r"second/a\.txt has class ids"):
        read_source(tmp_path)
    actual = get_boxes(read_source(tmp_path, {"second/classes.txt": "fire\nsmoke"}), full_paths=True)
    assert [boxes[0][0] for boxes in actual.values()] == ["fire", "smoke"]


def test_single_split_uses_the_names_above_it(tmp_path, stages):
    write_files(tmp_path / "export", NAMES | {"test/images/a.jpg": None, "test/labels/a.txt": ROW})
    assert get_boxes(stages.add_source(tmp_path / "export" / "test").dataset) == FIRE
    assert stages.run_ingest()["fire_boxes"] == 1


def test_non_utf8_label_file_is_set_aside(tmp_path):
    dataset = read_source(tmp_path, NAMES | PAIR | {"b.jpg": None, "b.txt": ROW.encode("utf-16")})
    assert (get_boxes(dataset), str(dataset.issues[0])) == (FIRE, "b.txt: it is not UTF-8 text. Save it as UTF-8")


def test_declared_keypoints_are_not_a_polygon(tmp_path):
    files = {"data.yaml": "kpt_shape: [1, 2]\nnames: [smoke, fire]", "a.txt": "1 0.2 0.3 0.2 0.4 0.9 0.9"}
    assert get_boxes(read_source(tmp_path, PAIR | files)) == FIRE


def test_cvat_track_id_is_not_a_rotation(tmp_path):
    files = {"frame_000003.jpg": None, "frame_000003.txt": "1 0.2 0.3 0.2 0.4 45"}
    assert get_boxes(read_source(tmp_path, NAMES | files)) == {"frame_000003.jpg": FIRE["a.jpg"]}
