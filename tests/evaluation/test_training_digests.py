from dataclasses import replace

import pytest
from PIL import Image

from emberwatch import EmberwatchError
from emberwatch.evaluation.training_digests import find_held_out_samples, read_training_digests, write_training_digests
from tests.support.scored import write_yolo_dataset


def test_reencoded_copy_and_teacher_image_are_not_held_out(tmp_path):
    samples = write_yolo_dataset(tmp_path, 3)
    student, teacher, copy = tmp_path / "student.onnx", tmp_path / "teacher.safetensors", tmp_path / "copy.jpg"
    write_training_digests(teacher, [samples[1].image])
    write_training_digests(student, [samples[0].image], None, teacher)
    Image.open(samples[0].image).resize((240, 240)).save(copy, quality=60)
    held_out = find_held_out_samples([*samples, replace(samples[0], image=copy)], student)
    assert held_out.tolist() == [False, False, True, False]


def test_newer_format_is_refused(tmp_path):
    (tmp_path / "model.seen.json").write_text('{"format_version": 2}')
    with pytest.raises(EmberwatchError, match="newer release"):
        read_training_digests(tmp_path / "model.onnx")
