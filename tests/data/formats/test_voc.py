import pytest

from tests.data.exports import (
    get_boxes,
    make_voc_export,
    make_voc_xml,
    read_source,
)

FIRE = [("fire", (20, 10, 60, 50))]


@pytest.mark.parametrize(
    "xml",
    [
        make_voc_xml("a.jpg", FIRE, size=(0, 0)),
        make_voc_xml("a.jpg", FIRE, size=("", "")),
        make_voc_xml("b.jpg", FIRE),
        make_voc_xml("C:\\old\\IMG_1.png", FIRE),
        make_voc_xml("a.jpg", [("fire", ("20.0", " 10 ", "6e1", "50,0"))]),
        make_voc_xml("a.jpg", [("fire", (40, 20, 120, 100))], size=(400, 200)),
        make_voc_xml("a.jpg", FIRE).replace("<bndbox>", "<part><name>tip</name><bndbox/></part><bndbox>"),
        make_voc_xml("é.jpg", FIRE).encode("utf-16"),
    ],
)
def test_exporter_variants_give_the_same_box(tmp_path, xml):
    dataset = read_source(tmp_path, make_voc_export({"a.jpg": [], "b.jpg": []}) | {"Annotations/a.xml": xml})
    assert (get_boxes(dataset), dataset.issues) == ({"a.jpg": FIRE, "b.jpg": []}, [])


@pytest.mark.parametrize(
    ("xml", "issue"),
    [
        (
            make_voc_xml("a.jpg", FIRE, size=(100, 100)),
            "a.xml:3: the box is for an image of 100×100, and this one is 200×100",
        ),
        (make_voc_xml("a.jpg", [("fire", (0.1, 0.1, 0.3, 0.5))]), "a.xml:3: the box is smaller than a pixel"),
        (make_voc_xml("a.jpg", FIRE)[:-5], "a.xml: it is not well-formed XML"),
        ('<!DOCTYPE a [<!ENTITY b "c">]><annotation>&b;</annotation>', "a.xml: EntitiesForbidden"),
    ],
)
def test_invalid_files_are_set_aside(tmp_path, xml, issue):
    dataset = read_source(tmp_path, make_voc_export({"b.jpg": FIRE}) | {"a.jpg": None, "a.xml": xml})
    assert list(get_boxes(dataset)) == ["b.jpg"]
    assert str(dataset.issues[0]).startswith(issue)


def test_renamed_file_is_matched_by_its_filename_element(tmp_path):
    assert get_boxes(read_source(tmp_path, {"a.jpg": None, "17.xml": make_voc_xml("a.jpg", FIRE)})) == {"a.jpg": FIRE}


def test_orphan_with_a_stale_name_takes_no_other_image(tmp_path):
    dataset = read_source(tmp_path, make_voc_export({"b.jpg": []}) | {"Annotations/a.xml": make_voc_xml("b.jpg", FIRE)})
    assert (get_boxes(dataset), dataset.issues[0].file) == ({"b.jpg": []}, "Annotations/a.xml")


def test_image_sets_give_the_split(tmp_path):
    lists = {
        "ImageSets/Main/train.txt": "a\n",
        "ImageSets/Main/val.txt": "b\r\n",
        "ImageSets/Main/trainval.txt": "a\nb",
    }
    dataset = read_source(tmp_path, make_voc_export({"a.jpg": FIRE, "b.jpg": FIRE}) | lists)
    assert ([entry.split for entry in dataset.entries], dataset.issues) == (["train", "val"], [])
