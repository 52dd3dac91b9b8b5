from pathlib import Path

import pytest

from emberwatch.errors import EmberwatchError
from emberwatch.paths import TEMPLATE_DIRECTORY
from emberwatch.workspace.config import load_config
from emberwatch.workspace.layout import PARAMS

DEFAULTS = load_config(TEMPLATE_DIRECTORY)


def load_config_from(directory, content):
    (directory / PARAMS).write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_config(directory)


@pytest.mark.parametrize("text", ["", "# nothing\n", "train:\n", "train: {}\n"])
def test_missing_keys_take_the_packaged_defaults(tmp_path, text):
    assert load_config_from(tmp_path, text) == DEFAULTS


@pytest.mark.parametrize("recipe", sorted(Path(__file__).parents[2].glob("docs/recipes/*")), ids=lambda path: path.stem)
def test_recipe_is_valid(tmp_path, recipe):
    assert load_config_from(tmp_path, recipe.read_bytes()).train != DEFAULTS.train


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_encodings_and_line_endings(tmp_path, encoding):
    text = "# Größe\r\ntrain:\r\n  learning_rate: 1e-3\r\ngate:\r\n  map50: {limit: 0.2}\r\n"
    config = load_config_from(tmp_path, text.encode(encoding))
    assert (config.train.learning_rate, config.train.epochs) == (0.001, DEFAULTS.train.epochs)
    assert (config.gate.map50.limit, config.gate.map50.tolerated) == (0.2, DEFAULTS.gate.map50.tolerated)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("train: {epoch: 3}", r"train.epoch is not a setting. Did you mean train.epochs\?"),
        ("trian: {epochs: 3}", r"Did you mean train\?"),
        ("epochs: 3", r"Did you mean train.epochs\?"),
        ("gate: {recall: {limt: 0.1}}", r"Did you mean gate.recall.limit\?"),
        ("train: {epochs: many}", "train.epochs is 'many'"),
        ("train: {epochs: 0}", "train.epochs is 0"),
        ("train: {minutes: .nan}", "train.minutes"),
        ("train: 5", "train is a section"),
        ("variants: [embr]", "Did you mean ember"),
        ("variants: []", "at least one"),
        ("variants: [ember, ember]", "each name once"),
        ("custom_variants: {'a; rm b': {base: ember}}", "only letters"),
        ("train:\n\tepochs: 3", "not valid YAML"),
        ("split: {seed: 1}\nsplit: {seed: 2}", "duplicate key"),
        ("- ember", "must be a mapping"),
    ],
)
def test_error_names_the_key(tmp_path, text, message):
    with pytest.raises(EmberwatchError, match=message) as error:
        load_config_from(tmp_path, text)
    assert PARAMS in str(error.value)
