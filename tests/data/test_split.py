import shutil
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageEnhance, ImageOps

from emberwatch import EmberwatchError
from emberwatch.data.manifest import ManifestEntry, load_split
from emberwatch.data.settings import SPLITS, SplitSettings
from emberwatch.data.splitting.assignment import assign_splits
from emberwatch.data.splitting.similarity import ImageDescriptors
from tests.data.exports import (
    encode_image,
    make_image,
    make_yolo_export,
    write_files,
)

FIRE, SMOKE = ("fire", (0, 0, 50, 50)), ("smoke", (50, 50, 90, 90))
BOX_SETS = [[FIRE], [FIRE], [FIRE, SMOKE], [SMOKE], []]
NEAR_COPIES = {
    "recompressed": lambda image: encode_image(image, quality=25),
    "smaller": lambda image: encode_image(image.resize((100, 50)), "PNG"),
    "brighter": lambda image: encode_image(ImageEnhance.Brightness(image).enhance(1.15)),
    "grey": lambda image: encode_image(image.convert("L")),
    "mirrored": lambda image: encode_image(ImageOps.mirror(image)),
    "cropped": lambda image: encode_image(image.crop((6, 3, 194, 97))),
}


def make_scenes(numbers, directory=""):
    return make_yolo_export({f"{directory}{number}.jpg": BOX_SETS[number % len(BOX_SETS)] for number in numbers})


def test_splits_are_stratified(stages):
    write_files(stages.data / "site", make_scenes(range(100)))
    assert Counter(stages.run_split().values()) == {"train": 80, "val": 10, "test": 10}
    for name in ("val", "test"):
        assert stages.summary[name] == {"images": 10, "negatives": 2, "fire_boxes": 6, "smoke_boxes": 4}


def test_split_is_deterministic_for_a_seed(stages):
    write_files(stages.data / "site", make_scenes(range(50)))
    first = stages.run_split()
    assert stages.run_split(seed=1) == first
    stages.record.unlink()
    assert stages.run_split() == first
    stages.record.unlink()
    assert stages.run_split(seed=1) != first


def test_recorded_images_never_move(stages):
    write_files(stages.data / "site", make_scenes(range(50)))
    first = stages.run_split()
    shutil.move(stages.data / "site", stages.root / "site")
    write_files(stages.data / "more", make_scenes(range(50, 100)))
    stages.run_split()
    shutil.move(stages.root / "site", stages.data / "back")
    stages.cache.unlink()
    last = stages.run_split()
    assert {image: last[image.replace("site/", "back/")] for image in first} == first
    assert dict(Counter(last.values())) == pytest.approx({"train": 80, "val": 10, "test": 10}, abs=1)


@pytest.mark.parametrize("keep_split", [False, True])
@pytest.mark.parametrize("kind", NEAR_COPIES)
def test_near_copy_of_held_out_image_joins_its_split(tmp_path, stages, kind, keep_split):
    write_files(stages.data / "site", make_scenes(range(30)))
    held_out = [(image, name) for image, name in stages.run_split().items() if name != "train"]
    copies = {
        f"train/{n}.jpg": NEAR_COPIES[kind](make_image(i.removeprefix("site/"))) for n, (i, _) in enumerate(held_out)
    }
    stages.add_source(write_files(tmp_path / "copies", copies), negatives=True, keep_split=keep_split)
    splits = stages.run_split()
    assert [splits[f"copies/{copy}"] for copy in copies] == [name for _, name in held_out]


def test_keep_split_overrides_the_record(tmp_path, stages):
    files = (
        make_scenes(range(10), "train/") | make_scenes(range(10, 20), "valid/") | make_scenes(range(20, 30), "test/")
    )
    stages.add_source(write_files(tmp_path / "site", files))
    assert Counter(stages.run_split().values())["train"] == 24
    stages.add_source(tmp_path / "site", keep_split=True)
    assert all(f"/{name}" in image for image, name in stages.run_split().items())


def test_recording_similar_to_two_splits_stays_whole(tmp_path, stages):
    stages.add_source(
        write_files(tmp_path / "site", make_scenes([0], "train/") | make_scenes([1], "test/")), keep_split=True
    )
    stages.run_split()
    first, last = make_image("images/train/0.jpg"), make_image("images/test/1.jpg")
    frames = {f"{n}.jpg": encode_image(Image.blend(first, last, n / 20)) for n in range(2, 15)}
    stages.add_source(write_files(tmp_path / "clip", frames), negatives=True)
    assert len({name for image, name in stages.run_split().items() if image.startswith("clip/")}) == 1


def test_keep_split_without_splits_is_refused(tmp_path, stages):
    with pytest.raises(EmberwatchError, match="no train, val or test directories"):
        stages.add_source(write_files(tmp_path / "site", make_scenes(range(3))), keep_split=True)


@pytest.mark.parametrize("frames", [1, 20])
def test_single_scene_trains_with_nothing_held_out(stages, frames):
    files = make_yolo_export({f"{n}.jpg": [FIRE] for n in range(frames)})
    write_files(
        stages.data / "site",
        files | {f"images/{n}.jpg": encode_image(make_image(0), quality=60 + n) for n in range(frames)},
    )
    assert set(stages.run_split().values()) == {"train"}
    assert not stages.summary["held_out"]
    assert [len(load_split(stages.splits, name, stages.data)) for name in SPLITS] == [frames] * 3


@pytest.mark.parametrize(("text", "message"), [('{"format": 2}', "newer release"), ("<<<<<<< HEAD", "is damaged")])
def test_unreadable_record_is_not_overwritten(stages, text, message):
    write_files(stages.data / "site", make_scenes(range(3)))
    stages.record.write_text(text)
    with pytest.raises(EmberwatchError, match=message):
        stages.run_split()
    assert stages.record.read_text() == text


@given(st.lists(st.tuples(st.integers(1, 30), st.sets(st.integers(0, 1))), min_size=1, max_size=20), st.integers(0, 9))
def test_any_groups_stay_whole_and_train_has_every_class(group_specs, seed):
    labels = [sorted(classes) for size, classes in group_specs for _ in range(size)]
    entries = [ManifestEntry(str(n), str(n), 1, 1, [], classes) for n, classes in enumerate(labels)]
    ends = np.cumsum([size for size, _ in group_specs])
    groups = [list(range(end - size, end)) for end, (size, _) in zip(ends, group_specs, strict=True)]
    descriptors = ImageDescriptors(np.zeros((len(entries), 32, 32, 3), np.uint8))
    splits = assign_splits(entries, descriptors, groups, SplitSettings(val=0.1, test=0.1, seed=seed), {})
    assert all(len({splits[index] for index in group}) == 1 for group in groups)
    trained = {
        label for entry, split in zip(entries, splits, strict=True) if split == "train" for label in entry.labels
    }
    assert trained == {label for classes in labels for label in classes}
    assert len(groups) < 5 or set(splits) == set(SPLITS)
