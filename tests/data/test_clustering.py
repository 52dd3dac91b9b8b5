import numpy as np
import pytest

from emberwatch.data.preview import open_preview
from emberwatch.data.settings import SourceOptions, SplitSettings
from emberwatch.data.splitting import similarity
from emberwatch.data.splitting.clustering import find_groups
from emberwatch.data.splitting.similarity import ImageDescriptors
from tests.data.exports import (
    make_image,
)


def group_images(images, names=None):
    names = names or [f"site/{hash((number, 0.5)):x}z.jpg" for number in range(len(images))]
    return find_groups(names, ImageDescriptors(np.stack([np.asarray(image.resize((32, 32))) for image in images])))


def make_clips(count, frames):
    return [make_image(clip).crop((5 * f, f, 150 + 5 * f, 80 + f)) for clip in range(count) for f in range(frames)]


def make_index_runs(count, length):
    return np.arange(count * length).reshape(count, length).tolist()


def test_frames_of_a_moving_camera_form_one_group():
    assert group_images(make_clips(15, 8)) == make_index_runs(15, 8)


def test_pivot_neighborhoods_give_the_same_groups(monkeypatch):
    monkeypatch.setattr(similarity, "_MAX_EXHAUSTIVE_COUNT", 50)
    monkeypatch.setattr(similarity, "_IMAGES_PER_PIVOT", 15)
    assert group_images(make_clips(15, 8)) == make_index_runs(15, 8)


@pytest.mark.parametrize(
    "pattern",
    [
        "site/{split}/images/fire{clip}_mp4-{frame}_jpg.rf.0a{frame}.jpg",
        "site/Frame_No{frame}_video_{clip}.jpg",
        "site/camera-{clip}/{frame}x.jpg",
        "site/yard{clip}.mp4/frame-{frame}.jpg",
        "site/{split}/photo{clip}x_jpg.rf.0a{frame}.jpg",
    ],
)
def test_names_join_dissimilar_frames(pattern):
    names = [pattern.format(clip=c, frame=f, split=("train", "valid")[f % 2]) for c in range(3) for f in range(4)]
    assert group_images([make_image(name) for name in range(12)], names) == make_index_runs(3, 4)


def test_many_small_directories_are_recordings():
    names = [f"site/{chr(97 + n // 3) * 3}/{n}x.jpg" for n in range(30)]
    assert group_images([make_image(n) for n in range(30)], names) == make_index_runs(10, 3)


@pytest.mark.parametrize("pattern", ["site/IMG_{n}.jpg", "site/{kind}/{kind} ({n}).jpg", "site/fire_frame_{n}.jpg"])
def test_plain_numbering_joins_nothing(pattern):
    names = [pattern.format(n=n, kind=("large", "small")[n % 2]) for n in range(20)]
    assert len(group_images([make_image(n) for n in range(20)], names)) == 20


def test_color_alone_does_not_chain_one_scene():
    thumbnails = np.random.default_rng(0).integers(100, 156, (100, 32, 32, 3), dtype=np.uint8)
    assert max(map(len, find_groups([f"site/{n}x.jpg" for n in range(100)], ImageDescriptors(thumbnails)))) <= 34


@pytest.mark.slow
def test_public_cctv_videos_stay_in_one_split(real_data):
    with open_preview([real_data / "cctv"], SourceOptions(), SplitSettings(val=0.1, test=0.1, seed=0)) as preview:
        frames = {(e.image.split("/")[-1].split("_mp4")[0], e.split) for e in preview.entries if "_mp4" in e.image}
    assert len(frames) == len(dict(frames)) == 12
    assert 0.75 < np.mean([entry.split == "train" for entry in preview.entries]) < 0.85
