import io
import struct
import zlib

import cv2
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from emberwatch import images
from emberwatch.errors import ImageError, ImageTooLargeError
from tests.support.footage import MIDDLE, encode_heic, make_scene_image

pytestmark = pytest.mark.filterwarnings("ignore:::PIL.TiffImagePlugin")

SCENE = make_scene_image(MIDDLE, seed=0)


def encode_image(image, image_format="PNG", **options):
    stream = io.BytesIO()
    image.save(stream, image_format, **options)
    return stream.getvalue()


def compute_mean_error(actual, expected):
    return np.abs(actual.astype(int) - expected).mean()


@pytest.mark.parametrize("image_format", ["JPEG", "PNG", "WEBP", "TIFF"])
@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("at_least", [None, 64])
def test_exif_orientation_is_applied_to_pixels_and_size(image_format, orientation, at_least):
    stored = Image.new("RGB", (320, 160))
    stored.paste((255, 0, 0), (0, 0, 160, 80))
    exif = stored.getexif()
    exif[0x0112] = orientation
    upright = ImageOps.exif_transpose(stored)
    image = images.decode_image(encode_image(stored, image_format, exif=exif), at_least)
    assert (image.width, image.height) == upright.size
    assert compute_mean_error(image.pixels, np.asarray(upright.resize(image.pixels.shape[1::-1]))) < 4


@pytest.mark.parametrize("image_format", ["JPEG", "PNG", "WEBP"])
@pytest.mark.parametrize(
    "entry",
    [
        (0x011A, 2, 3, b"72\0\0"),
        (0x0128, 2, 4, b"abc\0"),
        (0x8769, 4, 1, b"\xff\xff\0\0"),
        (0x010F, 11, 1, b"\0\0\x80?"),
    ],
)
def test_mistyped_exif_tag_does_not_prevent_rotation(image_format, entry):
    entries = struct.pack("<HHI4s", 0x0112, 3, 1, b"\6\0\0\0") + struct.pack("<HHI4s", *entry)
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + entries + bytes(4)
    image = images.decode_image(encode_image(Image.fromarray(SCENE), image_format, exif=exif))
    assert image.pixels.shape == (320, 192, 3)


@pytest.mark.parametrize("quarter_turns", [0, 3])
def test_heic_is_decoded_upright(quarter_turns):
    rgb = make_scene_image((0, 0, 0.5, 0.5))
    image = images.decode_image(encode_heic(rgb, quarter_turns), at_least=64)
    assert compute_mean_error(image.pixels, np.rot90(rgb, quarter_turns)) < 10


@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_16_bit_color_image_is_rotated(suffix):
    rgb = make_scene_image((0, 0, 0.5, 0.5))
    content = cv2.imencode(suffix, rgb[..., ::-1] * np.uint16(257))[1].tobytes()
    entry = struct.pack("<HHII", 0x0112, 3, 1, 6)
    if suffix == ".png":
        chunk = b"eXIf" + b"II*\0" + struct.pack("<IH", 8, 1) + entry + bytes(4)
        content = (
            content[:33]
            + struct.pack(">I", len(chunk) - 4)
            + chunk
            + struct.pack(">I", zlib.crc32(chunk))
            + content[33:]
        )
    else:
        content = content.replace(struct.pack("<HHII", 0x011C, 3, 1, 1), entry)  # PlanarConfiguration has its default
    assert np.array_equal(images.decode_image(content).pixels, np.rot90(rgb, -1))


@pytest.mark.parametrize(("dtype", "gain"), [(np.float32, 1 / 255), (np.uint16, 16)])
def test_every_page_of_a_high_bit_depth_tiff_is_decoded(tmp_path, dtype, gain):
    cv2.imwritemulti(tmp_path / "a.tif", [np.zeros(SCENE.shape, dtype), SCENE[..., ::-1].astype(dtype) * dtype(gain)])
    first, second = (image.pixels for image, _ in images.decode_image_frames(tmp_path / "a.tif"))
    assert not first.any()
    assert compute_mean_error(second, SCENE) < 1


@pytest.mark.parametrize(
    "layout",
    [
        {"photometric": "rgb", "planarconfig": "separate"},
        {"photometric": "rgb", "planarconfig": "separate", "compression": "lzw", "tile": (16, 16)},
        {"photometric": "minisblack", "planarconfig": "contig", "compression": "lzw"},
        {"photometric": "minisblack", "planarconfig": "separate"},
        {"photometric": "rgb", "planarconfig": "contig", "bigtiff": True},
    ],
)
@pytest.mark.parametrize(("dtype", "gain"), [("u1", 1), ("u2", 16), ("i2", 16), ("f2", 1 / 255), ("f4", 1 / 255)])
def test_every_tiff_layout_equals_its_8_bit_original(layout, dtype, gain):
    samples, stream = (SCENE.astype(float) * gain).astype(dtype), io.BytesIO()
    tifffile.imwrite(
        stream,
        samples.transpose(2, 0, 1) if layout["planarconfig"] == "separate" else samples,
        extratags=[(0x0112, "H", 1, 6, True)],
        **layout,
    )
    assert compute_mean_error(images.decode_image(stream.getvalue()).pixels, np.rot90(SCENE, -1)) < 1


def test_jpeg_after_a_line_break_is_decoded():
    content = images.encode_jpeg(SCENE)
    assert np.array_equal(images.decode_image(b"\r\n" + content).pixels, images.decode_image(content).pixels)


def test_unparsable_exif_block_is_ignored():
    content = encode_image(Image.fromarray(SCENE), exif=b"Exif\0\0not a TIFF header")
    assert np.array_equal(images.decode_image(content).pixels, SCENE)


@pytest.mark.parametrize(
    ("image", "color"),
    [
        (Image.new("L", (4, 4), 90), (90, 90, 90)),
        (Image.new("I;16", (4, 4), 90 * 257), (90, 90, 90)),
        (Image.new("RGBA", (4, 4), (255, 80, 0, 0)), (255, 80, 0)),
        (Image.new("RGB", (4, 4), (255, 80, 0)).quantize(), (255, 80, 0)),
    ],
)
def test_every_mode_is_converted_to_rgb(image, color):
    assert (images.decode_image(encode_image(image)).pixels == color).all()


@pytest.mark.parametrize("is_gray", [False, True])
@pytest.mark.parametrize(
    ("suffix", "dtype", "full_scale"),
    [
        *[(suffix, np.uint16, scale) for suffix in (".png", ".tif", ".pnm") for scale in (255, 1023, 4095, 65535)],
        (".tif", np.float32, 1),
        (".tif", np.float32, 255),
        (".tif", np.float64, 1),
    ],
)
def test_high_bit_depth_image_equals_its_8_bit_original(suffix, dtype, full_scale, is_gray):
    expected = SCENE[..., 0] if is_gray else SCENE
    samples = (expected * (full_scale / 255)).astype(dtype)
    content = cv2.imencode(suffix, samples if is_gray else samples[..., ::-1])[1].tobytes()
    assert compute_mean_error(images.decode_image(content).pixels, np.atleast_3d(expected)) < 1


@pytest.mark.parametrize(
    ("dtype", "offset", "gain"), [(np.uint16, 3000, 4), (np.uint16, 29000, 2), (np.float32, -20, 0.3)]
)
def test_thermal_values_are_stretched_despite_defective_pixels(dtype, offset, gain):
    expected = np.tile(np.arange(256), (8, 1))
    samples = (offset + gain * expected).astype(dtype)
    samples[4, 100] = 65535 if dtype == np.uint16 else np.nan
    pixels = images.decode_image(encode_image(Image.fromarray(samples), "TIFF")).pixels
    assert np.array_equal(pixels[0, :, 0], expected[0])


@pytest.mark.parametrize("progressive", [False, True])
@pytest.mark.parametrize("ending", [b"", b"\r\n--frame\r\n", b"\xff\xd9dhav\x10\x20\0\0"])
def test_jpeg_with_a_nonstandard_ending_equals_the_standard_one(progressive, ending):
    for seed in range(10):
        content = encode_image(Image.fromarray(make_scene_image(MIDDLE, seed=seed)), "JPEG", progressive=progressive)
        assert np.array_equal(images.decode_image(content[:-2] + ending).pixels, images.decode_image(content).pixels)


@pytest.mark.parametrize("fraction", [0.2, 0.5, 0.9])
def test_truncated_jpeg_is_rejected(fraction):
    for seed in range(10):
        content = images.encode_jpeg(make_scene_image(MIDDLE, seed=seed))
        with pytest.raises(ImageError, match="truncated"):
            images.decode_image(content[: int(len(content) * fraction)])


@pytest.mark.parametrize("image_format", ["GIF", "PNG", "WEBP", "TIFF", "AVIF"])
def test_every_frame_of_an_animation_is_decoded(image_format):
    expected = [make_scene_image(), make_scene_image(MIDDLE), make_scene_image()]
    first, *others = map(Image.fromarray, expected)
    content = encode_image(first, image_format, save_all=True, append_images=others, duration=200)
    frames = list(images.decode_image_frames(content))
    interval_s = 1 if image_format == "TIFF" else 0.2
    assert images.count_image_frames(content) == 3
    assert [time_s for _, time_s in frames] == pytest.approx([0, interval_s, 2 * interval_s])
    assert max(compute_mean_error(image.pixels, rgb) for (image, _), rgb in zip(frames, expected, strict=True)) < 2


@pytest.mark.parametrize("content", [b"", b"<html>", b"II*\0garbage", encode_image(Image.fromarray(SCENE))[:900]])
def test_corrupt_file_raises_image_error(content):
    with pytest.raises(ImageError):
        images.decode_image(content)


@given(
    st.sampled_from(["JPEG", "PNG", "WEBP", "TIFF", "GIF", "BMP"]),
    st.integers(0, 150),
    st.binary(min_size=1, max_size=4),
)
def test_corrupt_header_decodes_or_raises_image_error(image_format, offset, replacement):
    content = bytearray(encode_image(Image.fromarray(SCENE[:16, :16]), image_format))
    content[offset : offset + len(replacement)] = replacement
    try:
        image = images.decode_image(bytes(content))
    except ImageError:
        return
    assert image.pixels.shape == (image.height, image.width, 3)


@pytest.mark.parametrize("size", [(8001, 8000), (1, 70_000), (70_000, 1)])
def test_oversized_image_is_rejected_by_its_header(size):
    with pytest.raises(ImageTooLargeError):
        images.decode_image(encode_image(Image.new("1", size))[:200])


@given(st.integers(1, 900), st.integers(1, 900), st.integers(64, 700), st.sampled_from(["rgb", "bgr"]))
def test_letterbox_preserves_aspect_ratio_and_color(width, height, size, channels):
    resized_width, resized_height = images.compute_resized_size(width, height, size)
    image = np.full((height, width, 3), (9, 80, 250), np.uint8)
    padded_image = images.letterbox_image(image, (resized_width, resized_height), 32, channels)
    assert max(resized_width, resized_height) == size
    assert abs(resized_width * height - resized_height * width) <= max(width, height)
    assert padded_image.shape[0] % 32 == padded_image.shape[1] % 32 == 0
    assert (
        padded_image[:resized_height, :resized_width] == ((9, 80, 250) if channels == "rgb" else (250, 80, 9))
    ).all()
    padding_count = (padded_image == images.PADDING).all(axis=2).sum()
    assert padding_count == padded_image[..., 0].size - resized_width * resized_height
