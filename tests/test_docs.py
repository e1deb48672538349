"""Runs the examples in the README and docs. With GAMLSSPY_REDRAW=1 it also renews the pictures that they draw."""

import os
import re
import runpy
import shutil
from contextlib import nullcontext
from pathlib import Path

import pytest

import gamlsspy

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


def links(page):
    return re.findall(r"\]\((?!http|#)([^)#]+\.(?:md|png|py|R))[)#]", page.read_text(encoding="utf-8"))


def gallery(page):
    """Each picture that is a link, with the page that it leads to."""
    return re.findall(r"\[!\[[^]]*\]\(([^)]+)\)[^]]*\]\(([^)#]+)", page.read_text(encoding="utf-8"))


def check_picture(picture):
    """An example has drawn this picture, in the working directory."""
    assert Path(picture.name).exists()
    if os.environ.get("GAMLSSPY_REDRAW"):
        shutil.copy(picture.name, picture)


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.stem)
def test_examples_run_and_draw_their_pictures(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for code in examples(page):
        promised = tuple(getattr(gamlsspy, name) for name in re.findall(r"# (\w+Warning)$", code, re.MULTILINE))
        with pytest.warns(promised) if promised else nullcontext():
            exec(compile(code, str(page), "exec"), namespace)
    for link in links(page):
        # The script draws engel.png, and other pages draw those of the gallery.
        if link.endswith(".png") and not link.endswith("/engel.png") and link not in dict(gallery(page)):
            check_picture(page.parent / link)


def test_links_lead_somewhere():
    assert [(page.name, link) for page in PAGES for link in links(page) if not (page.parent / link).exists()] == []


def test_the_gallery_leads_to_the_code_of_each_picture():
    pictures = gallery(ROOT / "docs/index.md")
    assert len(pictures) > 10
    for picture, page in pictures:
        assert f'savefig("{Path(picture).name}"' in "".join(examples(ROOT / "docs" / page))


def test_engel_script(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(ROOT / "docs/engel.py"))
    printed = capsys.readouterr().out
    assert "2707.309" in printed and "..." not in printed
    check_picture(ROOT / "docs/images/engel.png")
