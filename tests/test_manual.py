"""The manual and the examples run as a reader would run them, and say nothing stale."""

import re
import runpy
import shlex
import sys
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from pkgutil import resolve_name
from urllib.parse import unquote

import jax
import pytest
from markdown_it import MarkdownIt
from matplotlib import pyplot

from docs import build_reference

ROOT = Path(__file__).parent.parent
WRITTEN = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
PACKAGES = "annealing|batch|blackbox|formats|games|gaussian|inference|maxent|models"
SMALLER = {"imperfect_objects.py": ["1"]}  # Command-line arguments that shorten an example.


def name_of(path):
    return path.relative_to(ROOT).as_posix()


def parse(page):
    return MarkdownIt().enable("table").parse(page.read_text("utf-8"))


def inline(page):
    return [child for token in parse(page) for child in token.children or ()]


@contextmanager
def as_a_user(float64=False):
    """JAX's defaults in place of the suite's strict settings, which come back afterwards."""
    settings = {
        "jax_enable_x64": float64,
        "jax_numpy_rank_promotion": "allow",
        "jax_numpy_dtype_promotion": "standard",
    }
    before = {name: getattr(jax.config, name) for name in settings}
    pyplot.switch_backend("agg")
    for name, value in settings.items():
        jax.config.update(name, value)
    try:
        yield
    finally:
        pyplot.close("all")
        for name, value in before.items():
            jax.config.update(name, value)


def steps(page):
    """What a reader would do with a page's blocks: (kind, text, line or file name)."""
    for block in (token for token in parse(page) if token.type == "fence"):
        if named := re.search(r"\bfile=(\S+)", block.info):
            yield "file", block.content, named[1]
        elif block.info == "python":
            yield "python", block.content, block.map[0] + 1
        elif block.info in ("sh", "console"):
            joined = block.content.replace("\\\n", " ")
            for arguments in re.findall(r"^(?:\$ )?pdjax (.*)", joined, re.MULTILINE):
                yield "command", arguments, None


@pytest.mark.parametrize("page", [page for page in WRITTEN if any(steps(page))], ids=name_of)
def test_a_page_runs(page, tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for kind, text, place in steps(page):
        with as_a_user(float64=kind == "command"):
            if kind == "file":
                Path(place).write_text(text, "utf-8")
            elif kind == "python":
                exec(compile("\n" * place + text, page, "exec"), names)
            else:
                code, _, complaint = command(*shlex.split(text, comments=True))
                assert code == 0, f"pdjax {text}: {complaint}"


@pytest.mark.parametrize("example", sorted(ROOT.glob("examples/*.py")), ids=name_of)
def test_an_example_runs(example, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [str(example), *SMALLER.get(example.name, [])])
    with as_a_user():
        runpy.run_path(str(example), run_name="__main__")
    printed = capsys.readouterr().out
    assert printed
    assert not re.search(r"\bnan\b", printed)


def anchors(page):
    """The anchors that a git host makes from a page's headings."""
    for opening, heading in pairwise(parse(page)):
        if opening.type == "heading_open":
            title = "".join(child.content for child in heading.children)
            yield re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-")


@pytest.mark.parametrize(
    "page", [*WRITTEN, *sorted(build_reference.FOLDER.glob("*.md"))], ids=name_of
)
def test_a_pages_links_resolve(page):
    links = {token.attrs.get("href") or token.attrs.get("src") for token in inline(page)}
    broken = []
    for link in sorted(link for link in links if link and "://" not in link):
        file, _, anchor = unquote(link).partition("#")
        target = page.parent / file if file else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert not broken


@pytest.mark.parametrize("page", WRITTEN, ids=name_of)
def test_the_names_and_paths_on_a_page_exist(page):
    for code in (token.content for token in inline(page) if token.type == "code_inline"):
        if re.fullmatch(r"(pdjax|tests|examples|benchmarks|docs)/[\w./]*", code):
            assert (ROOT / code).exists()
        elif named := re.match(rf"(pdjax|{PACKAGES})(\.\w+)+(?=\(|$)", code):
            resolve_name("pdjax." + named[0].removeprefix("pdjax."))


def test_the_manual_links_to_every_page_and_example():
    linked = {
        (page.parent / token.attrs["href"].partition("#")[0]).resolve()
        for page in WRITTEN
        for token in inline(page)
        if token.type == "link_open"
    }
    files = [*ROOT.glob("docs/*.md"), *ROOT.glob("examples/*.py")]
    assert not [name_of(file) for file in files if file.resolve() not in linked]


def test_the_reference_is_up_to_date():
    stored = {file.name: file.read_text("utf-8") for file in build_reference.FOLDER.glob("*.md")}
    assert stored == build_reference.pages(), "run `make reference`"


def test_every_public_name_has_a_docstring():
    library = build_reference.load()
    names = [name for *_, names in build_reference.contents().values() for name in names]
    entries = [entry for name in names for entry in build_reference.entries(library, name)]
    assert len(entries) > len(names)
    assert not [name for name, entry in entries if not entry.has_docstring]
