import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from emberwatch import EmberwatchError
from emberwatch.data.settings import parse_options
from emberwatch.images import decode_image
from tests.data.exports import (
    EXPECTED_BOXES,
    EXPORTERS,
    encode_image,
    get_boxes,
    make_coco_export,
    make_csv_export,
    make_image,
    make_voc_export,
    make_voc_xml,
    make_yolo_export,
    read_source,
)

FIRE = "0 0.2 0.3 0.2 0.4\n"
FIRE_BOX = [("fire", (20, 10, 60, 50))]
NAMES = {"classes.txt": "fire\nsmoke\n"}
for_each_format = pytest.mark.parametrize("export", EXPORTERS)


def map_contents(change):
    return lambda files: {name: text if text is None else change(text) for name, text in files.items()}


def map_names(change):
    return lambda files: {change(name): text for name, text in files.items()}


IGNORED_FILES = dict.fromkeys(
    ("__MACOSX/x/._a.txt", "labels/._a.xml", ".DS_Store", "Thumbs.db"), b"\x00\x05\x16\x07\xff"
)
FILE_VARIANTS = {
    "clean": dict,
    "byte-order mark": map_contents(lambda text: "\ufeff" + text),
    "CRLF": map_contents(lambda text: text.replace("\n", "\r\n")),
    "blank lines": map_contents(lambda text: "\n" + text.replace("\n", "\n\n")),
    "class spelling": map_contents(lambda text: text.replace("fire", " FIRE ").replace("smoke", "Smoke")),
    "upper-case extensions": map_names(
        lambda name: "{}.{}".format(name.rpartition(".")[0], name.split(".")[-1].upper())
    ),
    "decomposed accents": map_names(lambda name: unicodedata.normalize("NFD", name)),
    "nested": map_names(lambda name: f"my export v1.2/{name}"),
    "ignored files": lambda files: (
        files | IGNORED_FILES | {"README.txt": "Made in 2024", "notes.json": "{}", "view.xml": "<View/>"}
    ),
}


@for_each_format
@pytest.mark.parametrize("variant", FILE_VARIANTS)
def test_file_variants_give_the_clean_result(tmp_path, export, variant):
    dataset = read_source(tmp_path, FILE_VARIANTS[variant](export(EXPECTED_BOXES)))
    actual = {unicodedata.normalize("NFC", name).lower(): boxes for name, boxes in get_boxes(dataset).items()}
    assert (actual, dataset.issues, dataset.unlabelled) == (EXPECTED_BOXES, [], [])


@st.composite
def draw_labelled_box(draw):
    left, top = draw(st.integers(0, 197)), draw(st.integers(0, 97))
    box = left, top, draw(st.integers(left + 2, 200)), draw(st.integers(top + 2, 100))
    return draw(st.sampled_from(["fire", "smoke"])), box


@for_each_format
@settings(max_examples=15)
@given(boxes=st.lists(draw_labelled_box(), max_size=5, unique=True))
def test_any_boxes_round_trip(tmp_path_factory, export, boxes):
    assert get_boxes(read_source(tmp_path_factory.mktemp("export"), export({"a.jpg": boxes}))) == {"a.jpg": boxes}


@for_each_format
def test_same_name_in_two_directories_keeps_its_labels(tmp_path, export):
    boxes_by_split = {"train": FIRE_BOX, "valid": [("smoke", (0, 0, 50, 50))]}
    files = {
        f"{part}/{n}": text for part, boxes in boxes_by_split.items() for n, text in export({"a.jpg": boxes}).items()
    }
    dataset = read_source(tmp_path, files)
    assert list(get_boxes(dataset, full_paths=True).values()) == list(boxes_by_split.values())
    assert [entry.split for entry in dataset.entries] == ["train", "val"]


@for_each_format
def test_other_classes_are_dropped_and_unlabelled_images_listed(tmp_path, export):
    boxes_by_image = {"a.jpg": [*FIRE_BOX, ("other", (0, 0, 9, 9))], "lamp.jpg": [("other", (0, 0, 9, 9))]}
    dataset = read_source(tmp_path, export(boxes_by_image) | {"unseen.jpg": None})
    assert get_boxes(dataset) == {"a.jpg": FIRE_BOX, "lamp.jpg": []}
    assert (dataset.dropped_boxes, dataset.unlabelled) == ({"other": 2}, ["unseen.jpg"])


@for_each_format
def test_boxes_are_clipped_sorted_or_set_aside(tmp_path, export):
    boxes_by_image = {
        "over.jpg": [("fire", (-4, 50, 100, 104))],
        "partly.jpg": [*FIRE_BOX, ("fire", (300, 10, 400, 50))],
        "inverted.jpg": [("fire", (60, 50, 20, 10))],
        "flat.jpg": [("fire", (20, 10, 20, 50))],
    }
    dataset = read_source(tmp_path, export(boxes_by_image))
    assert get_boxes(dataset) == {
        "over.jpg": [("fire", (0, 50, 100, 100))],
        "partly.jpg": FIRE_BOX,
        "inverted.jpg": FIRE_BOX,
    }
    assert [issue.reason for issue in dataset.issues] == [
        "the box has a width or height of zero",
        "the box [300, 10, 400, 50] lies outside the image of 200×100",
    ]
    assert all(issue.location for issue in dataset.issues)


@for_each_format
def test_corrupt_images_and_orphan_labels_are_set_aside(tmp_path, export):
    files = export(dict.fromkeys(["a.jpg", "cut.jpg", "gone.jpg"], FIRE_BOX))
    cut, gone = (next(name for name in files if name.endswith(image)) for image in ("cut.jpg", "gone.jpg"))
    del files[gone]
    dataset = read_source(tmp_path, files | {cut: encode_image(make_image(0))[:-300]})
    orphan, corrupt = dataset.issues
    assert get_boxes(dataset) == {"a.jpg": FIRE_BOX}
    assert "there is no image" in orphan.reason
    assert corrupt.file == cut
    assert "truncated" in corrupt.reason


@pytest.mark.parametrize("other", ["val", "yard"])
def test_orphan_label_does_not_match_another_directory(tmp_path, other):
    files = {"train/images/b.jpg": None, "train/labels/b.txt": "", "train/labels/a.txt": FIRE}
    dataset = read_source(tmp_path, NAMES | files | {f"{other}/images/a.jpg": None})
    assert dataset.unlabelled == [f"{other}/images/a.jpg"]
    assert [issue.file for issue in dataset.issues] == ["train/labels/a.txt"]


def test_ambiguous_label_is_set_aside(tmp_path):
    dataset = read_source(tmp_path, NAMES | {"a.jpg": None, "a.png": None, "a.txt": FIRE, "b.jpg": None, "b.txt": FIRE})
    assert list(get_boxes(dataset)) == ["b.jpg"]
    assert str(dataset.issues[0]) == "a.txt: it matches several images: a.jpg, a.png"


def test_export_in_two_formats_needs_no_class_names(tmp_path):
    dataset = read_source(tmp_path, make_voc_export({"a.jpg": FIRE_BOX}) | {"YOLO/a.txt": FIRE})
    assert (get_boxes(dataset), dataset.issues) == ({"a.jpg": FIRE_BOX}, [])


def test_invalid_multi_image_file_raises(tmp_path):
    files = {f"valid/{name}": text for name, text in make_coco_export(EXPECTED_BOXES).items()}
    with pytest.raises(EmberwatchError, match=r"train/all\.json: it is not valid JSON"):
        read_source(tmp_path, files | {"train/x.jpg": None, "train/all.json": '{"images": ['})


@pytest.mark.parametrize(
    ("classes", "message"),
    [
        (["Brand", "Qualm"], 'No class .* is fire or smoke: it has Brand, Qualm.* --map "Brand=fire"'),
        (["Flame", "smoke"], 'may mean fire or smoke. Map it with --map "Flame=fire"'),
        (["0", "1"], "class ids without names: 0, 1"),
    ],
)
def test_unknown_classes_raise_until_mapped(tmp_path, classes, message):
    files = make_csv_export({"a.jpg": [(name, (0, 0, 9, 9)) for name in classes]})
    with pytest.raises(EmberwatchError, match=message):
        read_source(tmp_path, files)
    options = parse_options(None, [f"{classes[0].upper()} = Fire", f"{classes[1]}=none"], False, False)
    assert get_boxes(read_source(tmp_path, classes=options.classes)) == {"a.jpg": [("fire", (0, 0, 9, 9))]}


def test_mapping_to_unknown_class_is_refused():
    with pytest.raises(EmberwatchError, match="NAME=fire"):
        parse_options(None, ["flame=flame"], False, False)


def test_negatives_option_keeps_existing_boxes(tmp_path):
    with pytest.raises(EmberwatchError, match="--negatives"):
        read_source(tmp_path, {"yard.jpg": None})
    assert get_boxes(read_source(tmp_path, make_yolo_export({"a.jpg": FIRE_BOX}), negatives=True)) == {
        "a.jpg": FIRE_BOX,
        "yard.jpg": [],
    }


@pytest.mark.parametrize("mode", ["L", "P", "RGBA"])
def test_pixel_modes_give_the_same_thumbnail(tmp_path, mode):
    gray = make_image(0).convert("L")
    converted = gray.convert(mode)
    files = {"converted.png": encode_image(converted, "PNG"), "plain.png": encode_image(gray.convert("RGB"), "PNG")}
    first, second = read_source(tmp_path, files, negatives=True).entries
    assert first.thumbnail == second.thumbnail


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_exif_orientation_is_applied_to_boxes(tmp_path, orientation):
    stored, exif = Image.new("RGB", (200, 100)), Image.Exif()
    stored.paste("white", FIRE_BOX[0][1])
    exif[0x0112] = orientation
    upright = {5: (10, 20, 50, 60), 6: (50, 20, 90, 60), 7: (50, 140, 90, 180), 8: (10, 140, 50, 180)}[orientation]
    files = dict.fromkeys(["a.png", "b.png"], encode_image(stored, "PNG", exif=exif))
    labels = {"a.xml": make_voc_xml("a.png", FIRE_BOX), "b.xml": make_voc_xml("b.png", [("fire", upright)], (100, 200))}
    dataset = read_source(tmp_path, files | labels)
    assert list(get_boxes(dataset).values()) == [[("fire", upright)]] * 2
    assert Image.fromarray(decode_image(tmp_path / "a.png").pixels).getbbox() == upright


@pytest.mark.slow
def test_public_exports_are_read(real_data):
    counts = {"cctv": (491, 458, 79), "exports/csv": (25, 26, 0), "exports/pascal-voc": (25, 25, 0)}
    for name, expected in counts.items():
        dataset = read_source(real_data / name)
        assert (
            len(dataset.entries),
            sum(len(e.boxes) for e in dataset.entries),
            dataset.dropped_boxes.total(),
        ) == expected
        assert (dataset.issues, dataset.unlabelled) == ([], [])
    for name in ("coco-without-images", "label-studio-without-images"):
        with pytest.raises(EmberwatchError, match="has no images, only files such as"):
            read_source(real_data / "exports" / name)
