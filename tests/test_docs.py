import re
from pathlib import Path

import pytest

from docs.reference.generate import DIRECTORY, PAGES

ROOT = Path(__file__).parents[1]
MARKDOWN_FILES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])


@pytest.mark.parametrize("name", PAGES)
def test_generated_reference_is_current(name):
    assert (DIRECTORY / name).read_text() == PAGES[name](), "Run `python -m docs.reference.generate`."


def list_anchors(path):
    headings = re.findall(r"^#+ (.+)", path.read_text(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("path", MARKDOWN_FILES, ids=lambda path: path.name)
def test_relative_links_resolve(path):
    broken_links = []
    for file_name, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", path.read_text()):
        target = path.parent / file_name if file_name else path
        if not target.exists() or (anchor and anchor not in list_anchors(target)):
            broken_links.append(f"{file_name}#{anchor}")
    assert broken_links == []
