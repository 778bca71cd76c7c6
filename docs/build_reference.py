"""Writes docs/reference/ from the docstrings of the public names: `make reference`."""

import inspect
import re
from collections.abc import Iterator
from functools import cache
from importlib import import_module
from pathlib import Path
from pkgutil import resolve_name

import griffe
import griffe2md

ROOT = Path(__file__).resolve().parent.parent
FOLDER = ROOT / "docs" / "reference"
NOTICE = """<!-- Built from docstrings by `make reference`. Edit those, and not this file. -->
<!-- fmt:off -->"""
# What the author of a model needs, though no package exports it.
PROTOCOLS = [
    "pdjax.core.struct.Struct",
    "pdjax.core.struct.static",
    "pdjax.core.model.Model",
    "pdjax.core.model.TeamModel",
    "pdjax.core.model.HasLocalField",
    "pdjax.core.model.HasBlocks",
    "pdjax.core.model.HasJacobian",
    "pdjax.core.model.team_fields",
]
TEMPLATES = griffe2md.prepare_env()
STYLE = {
    "merge_init_into_class": False,
    "show_signature_annotations": False,
    "show_bases": False,
    "summary": False,
    "members": False,
    "inherited_members": False,
    "line_length": 100,
}
PARSING = {"warnings": False, "returns_multiple_items": False, "returns_named_value": False}


def public_names(package: str) -> list[str]:
    module = import_module(package)
    # A lazy package's `__all__` leaves out the names that need an extra, but its `dir` has them.
    names = dir(module) if "__dir__" in vars(module) else module.__all__
    return [f"{package}.{name}" for name in sorted(names, key=lambda x: (x[0].isupper(), x))]


def contents() -> dict[str, tuple[str, str, list[str]]]:
    """The title, the summary and the names of each page."""
    packages = [name for name in public_names("pdjax") if inspect.ismodule(resolve_name(name))]
    pages = {}
    for package in ["pdjax", *packages]:
        names = [name for name in public_names(package) if name not in packages]
        summary = inspect.getdoc(import_module(package))
        pages[f"{package.rpartition('.')[2]}.md"] = f"`{package}`", summary, names
    pages["protocols.md"] = "Protocols", "What a model of your own is built from.", PROTOCOLS
    return pages


@cache
def load() -> griffe.Module:
    return griffe.load(
        "pdjax", search_paths=[ROOT], docstring_parser="google", docstring_options=PARSING
    )


def entries(library: griffe.Module, name: str) -> Iterator[tuple[str, griffe.Object]]:
    """A public object and then, for a class, its own methods and properties."""
    value = resolve_name(name)
    defined = inspect.isclass(value) or inspect.isfunction(value)
    # griffe alone would take `pdjax.core.mean_field` for the function of that name.
    found = library.modules_collection[
        f"{value.__module__}.{value.__qualname__}" if defined else name
    ]
    yield name, found
    if found.is_class:
        for member in found.members.values():
            if member.name[0] != "_" and (member.is_function or "property" in member.labels):
                yield f"{name}.{member.name}", member


def heading(name: str) -> str:
    """Anchors ignore case, so `Curve` needs a word to tell it from `curve`."""
    return f"class `{name}`" if inspect.isclass(resolve_name(name)) else f"`{name}`"


def render(name: str, entry: griffe.Object) -> str:
    if entry.is_function:
        # A default that is a private constant would tell the reader nothing.
        for parameter in inspect.signature(resolve_name(name)).parameters.values():
            if isinstance(parameter.default, int | float):
                entry.parameters[parameter.name].default = repr(parameter.default)
    template = TEMPLATES.get_template(f"{entry.kind.value}.md.jinja")
    _, body = template.render(griffe2md.prepare_context(entry, STYLE)).strip().split("\n", 1)
    # griffe2md links each type to an anchor that only a built site would have.
    body = re.sub(r"\[([^\[\]]+)\]\(#[^)]*\)", r"\1", body)
    return f"{'###' if entry.parent.is_class else '##'} {heading(name)}\n\n{body.strip()}"


def pages() -> dict[str, str]:
    """The text of each file."""
    library, listed = load(), contents()
    homes = {}  # `pdjax.qre` is described once, under `pdjax.games`.
    for file, (_, _, names) in listed.items():
        homes |= {id(resolve_name(name)): (file, name) for name in names}

    def link(name: str) -> str:
        file, home = homes[id(resolve_name(name))]
        anchor = re.sub("[`.]", "", heading(home)).replace(" ", "-").lower()
        return f"[`{name.rpartition('.')[2]}`]({file}#{anchor})"

    texts, rows = {}, []
    for file, (title, summary, names) in listed.items():
        own = [name for name in names if homes[id(resolve_name(name))][1] == name]
        sections = [render(*entry) for name in own for entry in entries(library, name)]
        texts[file] = [f"# {title}", summary, " ·\n".join(map(link, names)), *sections]
        rows.append(f"| [{title}]({file}) | {' '.join(summary.split())} |")
    texts["README.md"] = ["# Reference", "\n".join(["| Page | Holds |", "|---|---|", *rows])]
    return {
        file: re.sub(r"\n{3,}", "\n\n", "\n\n".join([NOTICE, *parts])) + "\n"
        for file, parts in texts.items()
    }


if __name__ == "__main__":
    built = pages()
    FOLDER.mkdir(exist_ok=True)
    for old in FOLDER.glob("*.md"):
        old.unlink()
    for file, text in built.items():
        (FOLDER / file).write_text(text, "utf-8")
