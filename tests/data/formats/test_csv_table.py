import pytest

from emberwatch import EmberwatchError
from tests.data.exports import (
    get_boxes,
    read_source,
)

HEADER = "filename,width,height,class,xmin,ymin,xmax,ymax\n"
ROW = "a.jpg,200,100,fire,20.5,10,60,50\n"


@pytest.mark.parametrize(
    "text",
    [
        (HEADER + ROW).replace(",", "\t"),
        (HEADER + ROW).replace(",", ", "),
        "label_name,bbox_x,bbox_y,bbox_width,bbox_height,image_name,image_width,image_height\nfire,20.5,10,39.5,40,a.jpg,200,100",
        HEADER.replace("\n", ",rotation\n") + "a.jpg,200,100,fire,20.25,10.25,60.25,49.75,90",
        "sep=;\n" + (HEADER + ROW).replace(",", ";").replace("20.5", "20,5"),
        "Boxes, June\n\n" + HEADER + ROW + ",,,,,,,\n" + HEADER,
        '"","Label","X Min","X Max","Y Min","Y Max","Image"\n"0","fire","20.5","60","10","50","old\\a.jpg"\n',
    ],
)
def test_spreadsheet_variants_give_the_same_box(tmp_path, text):
    dataset = read_source(tmp_path, {"a.jpg": None, "boxes.csv": text})
    assert (get_boxes(dataset), dataset.issues) == ({"a.jpg": [("fire", (20.5, 10, 60, 50))]}, [])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER + ROW.replace("60", '"1,060"'), r"boxes\.csv:2: the comma in 1,060 may separate thousands or decimals"),
        (HEADER + ROW.replace("20.5", "20,5"), r"boxes\.csv:2: the row has 9 cells, not 8"),
        (HEADER + "a.jpg,200\n", r"boxes\.csv:2: the row has 2 cells"),
        (HEADER + ROW.replace("fire", ""), r"boxes\.csv:2: the region has no label"),
        (HEADER + ROW.replace("fire", '"fire') + ROW, "not valid CSV"),
        (HEADER.replace("\n", ",angle\n") + ROW.replace("\n", ",1.2"), "the angle 1.2 has no stated unit"),
        (ROW, "no header with the columns"),
        ((HEADER + "é" + ROW).encode("cp1252"), "Save it as UTF-8"),
    ],
)
def test_ambiguous_input_is_named(tmp_path, text, message):
    with pytest.raises(EmberwatchError, match=message):
        read_source(tmp_path, {"a.jpg": None, "boxes.csv": text})


def test_open_images_fractions_are_scaled(tmp_path):
    text = "ImageID,Source,LabelName,Confidence,XMin,XMax,YMin,YMax,IsGroupOf\na,xclick,fire,1,0.1,0.3,0.1,1,0"
    assert get_boxes(read_source(tmp_path, {"a.jpg": None, "bbox.csv": text})) == {
        "a.jpg": [("fire", (20, 10, 60, 100))]
    }
