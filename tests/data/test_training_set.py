"""Annotated classes, weights, single-split sources, and copies of held-out images."""

import pytest
from PIL import ImageOps

from emberwatch import EmberwatchError
from emberwatch.data.fingerprints import compute_fingerprints, match_fingerprints
from emberwatch.data.manifest import load_split
from emberwatch.data.settings import parse_options
from tests.data.exports import encode_image, make_image, make_yolo_export, write_files

FIRE, SMOKE = ("fire", (0, 0, 50, 50)), ("smoke", (50, 50, 90, 90))
TRANSFORMS = {
    "re-encoded": lambda image: image.resize((100, 50)),
    "mirrored": ImageOps.mirror,
    "cropped": lambda image: image.crop((30, 5, 180, 85)),
    "cropped and mirrored": lambda image: ImageOps.mirror(image.crop((0, 20, 140, 100))),
}


def make_scenes(numbers, directory="", boxes=(FIRE, SMOKE)):
    return make_yolo_export({f"{directory}{number}.jpg": boxes for number in numbers})


def load_samples(stages, split="train"):
    stages.run_split()
    return {sample.image.name: sample for sample in load_split(stages.splits, split, stages.data)}


def test_source_options_reach_the_samples_and_survive_a_repeated_add(tmp_path, stages):
    source = write_files(tmp_path / "site", make_scenes([0], boxes=[FIRE]))
    stages.add_source(source)
    stages.run_split()
    assert "--annotated fire" in stages.summary["warnings"][0]
    (listed,) = stages.add_source(source, annotated=("fire",), weight=3).dataset.list_samples()
    assert not stages.add_source(source).changed
    for sample in (listed, load_samples(stages)["0.jpg"]):
        assert (sample.annotated, sample.weight, sample.source) == ((True, False), 3, "site")
    assert stages.summary["warnings"] == []


def test_partially_annotated_source_keeps_older_boxes_of_the_other_class(tmp_path, stages):
    stages.add_source(write_files(tmp_path / "full", make_scenes([0])))
    stages.add_source(
        write_files(tmp_path / "fire", make_scenes([0], boxes=[("fire", (0, 0, 9, 9))])), annotated=("fire",)
    )
    sample = load_samples(stages)["0.jpg"]
    assert (sample.annotated, sample.boxes.tolist()) == ((True, True), [[0, 0, 9, 9], list(SMOKE[1])])


@pytest.mark.parametrize("options", [{"annotated": "flame"}, {"weight": 0}, {"weight": float("nan")}, {"split": "dev"}])
def test_invalid_options_are_refused(options):
    with pytest.raises(EmberwatchError, match=f"--{next(iter(options))} must"):
        parse_options(None, None, False, False, **options)


def test_near_duplicates_share_their_weight(tmp_path, stages):
    copies = {f"images/{number}.jpg": encode_image(make_image("one"), quality=60 + number) for number in range(4)}
    stages.add_source(write_files(tmp_path / "site", make_scenes(range(5)) | copies), split="train", weight=2)
    assert [sample.weight for sample in load_samples(stages).values()] == [1, 1, 1, 1, 2]


def test_single_split_sources_do_not_change_the_fractions_of_others(tmp_path, stages):
    for name, numbers in {"train": range(20), "test": range(20, 40), None: range(40, 60)}.items():
        stages.add_source(write_files(tmp_path / f"{name}-only", make_scenes(numbers)), split=name)
    stages.run_split()
    assert [stages.summary[split]["images"] for split in ("train", "val", "test")] == [36, 2, 22]


def test_held_out_image_stays_out_of_a_train_only_source(tmp_path, stages):
    stages.add_source(write_files(tmp_path / "a", make_scenes(range(10))))
    stages.run_split()
    stages.add_source(write_files(tmp_path / "b", make_scenes(range(11))), split="train")
    assert len(load_samples(stages)) == 9


def test_test_only_source_alone_is_refused(tmp_path, stages):
    stages.add_source(write_files(tmp_path / "site", make_scenes(range(3))), split="test")
    with pytest.raises(EmberwatchError, match="No image is in the training split"):
        stages.run_split()


@pytest.mark.parametrize(("copy_split", "original_split"), [("train", "test"), ("val", "train")])
@pytest.mark.parametrize("transform", TRANSFORMS)
def test_training_copy_of_held_out_image_is_dropped(tmp_path, stages, transform, copy_split, original_split):
    files = make_scenes(range(20), "train/") | make_scenes(range(20, 25), "test/")
    files |= make_scenes(["x"], f"{copy_split}/") | make_scenes(["y"], f"{original_split}/")
    files[f"images/{copy_split}/x.jpg"] = encode_image(
        TRANSFORMS[transform](make_image(f"images/{original_split}/y.jpg"))
    )
    stages.add_source(write_files(tmp_path / "site", files), keep_split=True)
    assert set(load_samples(stages)) == {f"{number}.jpg" for number in range(20)}
    assert stages.summary["dropped"] == 1


def test_other_frame_of_a_fixed_camera_is_kept(tmp_path, stages):
    frame = make_image("images/test/0.jpg")
    frame.paste("white", (90, 40, 102, 52))
    files = make_scenes([0], "test/") | make_scenes([1, 2], "train/") | {"images/train/1.jpg": encode_image(frame)}
    stages.add_source(write_files(tmp_path / "site", files), keep_split=True)
    assert len(load_samples(stages)) == 2


def test_fingerprints_match_only_copies(tmp_path):
    original = make_image(0)
    images = [original, original.resize((320, 320)), ImageOps.mirror(original), make_image(1)]
    write_files(
        tmp_path, {f"{index}.jpg": encode_image(image, quality=90 - 10 * index) for index, image in enumerate(images)}
    )
    known, *candidates = compute_fingerprints(sorted(tmp_path.iterdir()))
    assert match_fingerprints(candidates, [known]).tolist() == [True, True, False]
    assert not match_fingerprints(candidates, []).any()
