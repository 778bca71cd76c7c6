"""Every reader, on files as people save them, cut them short and damage them."""

import gzip
import pickle

import pytest

import pdjax
from pdjax.formats import FormatError
from tests.formats.samples import SAMPLES, contents


def with_tabs(text, name):
    return text.replace("," if ".csv" in name else " ", "\t").replace("Åsa\tB", "Åsa,B")


def with_comments(text, name):
    if ".json" in name:
        return text
    top, _, rest = text.partition("\n")
    return f'# Größe, "12" {{\n#\n{top}\n  # a note; 1 2\n{rest}# the end'


FORMS = {
    "CRLF": lambda text, name: text.replace("\n", "\r\n"),
    "CR": lambda text, name: text.replace("\n", "\r"),
    "byte-order mark": lambda text, name: "\ufeff" + text,
    "tabs": with_tabs,
    "trailing spaces": lambda text, name: text.replace("\n", "  \n"),
    "indented": lambda text, name: "  " + text.replace("\n", "\n  "),
    "blank lines": lambda text, name: "\n" + text.replace("\n", "\n\n \n"),
    "comments": with_comments,
    "no final newline": lambda text, name: text.rstrip(),
}


@pytest.mark.parametrize("name", SAMPLES)
def test_a_file_reads_the_same_however_it_was_saved(name, save):
    text = untidy = SAMPLES[name]
    clean = contents(save(text, name))
    for form, change in FORMS.items():
        assert contents(save(change(text, name), name)) == clean, form
    for form in ("tabs", "comments", "blank lines", "trailing spaces", "CRLF", "byte-order mark"):
        untidy = FORMS[form](untidy, name)
    for renamed in (name.upper(), f"größe 数据.{name}"):
        assert contents(save(text, renamed)) == clean
    for ending in (".gz", ".GZ"):
        assert contents(save(gzip.compress(untidy.encode()), name + ending)) == clean


def is_whole_in_itself(name, text, length):
    """Whether a cut leaves a valid file, in one of the ways that the manual lists."""
    rest = text[length:]
    if not any(mark in rest.rstrip() for mark in " ,\n") and text[length - 1] not in " ,\n":
        return True  # Inside the last number.
    line_is_whole = "\n" in text[length - 1 : length + 1]
    if name == "headless.wcnf":
        return line_is_whole
    return name.endswith(".csv") and (line_is_whole or "," not in rest.partition("\n")[0])


@pytest.mark.parametrize("name", SAMPLES)
def test_a_file_cut_short_is_refused_unless_nothing_could_tell(name, save):
    text, accepted = SAMPLES[name].rstrip(), []
    for length in range(len(text)):
        try:
            contents(save(text[:length], name))
        except FormatError:
            continue
        accepted.append(length)
    assert [text[:n] for n in accepted if not is_whole_in_itself(name, text, n)] == []


@pytest.mark.parametrize("name", ["headless.wcnf", "people.csv", "seen.evid"])
def test_gzip_cut_anywhere_is_refused(name, save):
    packed = gzip.compress(SAMPLES[name].encode())
    for length in range(len(packed)):
        with pytest.raises(FormatError, match=r"gzip|empty"):
            contents(save(packed[:length], f"{name}.gz"))


@pytest.mark.parametrize("name", SAMPLES)
def test_a_damaged_file_is_read_or_refused_and_never_crashes(name, save, rng):
    text, refused = SAMPLES[name], 0
    pieces = ["", "-", "/0", "9" * 30, "e999", '"', "{", "}", "\n", " 0 ", "#", ",", "h", "é", "\\"]
    for _ in range(60):
        start = rng.integers(len(text))
        damaged = text[:start] + rng.choice(pieces) + text[start + rng.integers(4) :]
        try:
            contents(save(damaged, name))
        except FormatError as error:
            refused += name in str(error)
    assert refused > 15


@pytest.mark.parametrize(
    ("data", "name", "message"),
    [
        (b"", "a.nfg", "the file is empty"),
        (b"c nothing else\n", "a.cnf", "the file is empty"),
        (b"3 1\r1 2 \xe9\r", "a.txt", "line 2: this is not UTF-8"),
        ("3 1\n1 2\n".encode("utf-16"), "a.txt", "line 1: this is not UTF-8"),
        (b"3 1\n1 2 1\0\0\0", "a.txt", "line 2: a NUL byte"),
        (b"3 1\n1 2 1\n", "a.txt.gz", "the gzip data is damaged"),
        (b"3 1\n1 2 1\n", "a.xlsx", "the name must end in .nfg, .efg"),
        (b"[" * 100_000, "targets.json", "nested too deeply"),
        (b'{"age": 1' + b"0" * 5000 + b"}", "targets.json", "is inf, not a number"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_of_the_wrong_kind_is_named(data, name, message, save):
    with pytest.raises(FormatError, match=f"{name}.*{message}") as caught:
        contents(save(data, name))
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def test_an_enormous_text_is_refused_unread(save):
    with (path := save("", "huge.cnf")).open("wb") as file:
        file.truncate(2**30 + 1)
    with pytest.raises(FormatError, match="longer than the limit"):
        pdjax.read(path)
    with pytest.raises(FormatError, match="over 200 times its size"):
        pdjax.read(save(gzip.compress(b" " * 2**24) * 8, "bomb.cnf.gz"))


def test_an_option_belongs_to_its_format(save):
    path = save(SAMPLES["graph.txt"], "graph.txt")
    with pytest.raises(ValueError, match=r"colors is only for \.col files"):
        pdjax.read(path, colors=3)
    with pytest.raises(ValueError, match="colours is not an option"):
        pdjax.read(path, colours=3)
