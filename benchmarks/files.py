"""Times every reader and every command, on files that it writes itself."""

import math
import os
import subprocess
import sys
import tempfile
import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import jax
import numpy as np

import pdjax
from benchmarks.harness import measure, print_table, run_sections, time_once
from pdjax.formats.counts import read_counts
from pdjax.formats.numerals import read_numbers
from pdjax.formats.table import read_table
from pdjax.formats.targets import read_targets

LINES = (1_000, 100_000, 1_000_000)
RNG = np.random.default_rng(0)


def rows(form: str, *columns: np.ndarray) -> str:
    return "".join(map(f"{form}\n".format, *(column.tolist() for column in columns)))


def edges(lines: int) -> tuple[int, np.ndarray, np.ndarray]:
    """A random graph of mean degree 10, with the lower end of each edge first."""
    size = lines // 5
    return size, *np.sort(RNG.integers(1, size + 1, (2, lines)), axis=0)


def gset(lines: int) -> str:
    size, first, second = edges(lines)
    return f"{size} {lines}\n" + rows("{} {} {}", first, second, RNG.choice([-1, 1], lines))


def biqmac(lines: int) -> str:
    size, first, second = edges(lines)
    return f"{size} {lines}\n" + rows("{} {} {:.6f}", first, second, RNG.normal(size=lines))


def col(lines: int) -> str:
    size, first, second = edges(lines)
    return f"p edge {size} {lines}\n" + rows("e {} {}", first, second)


def literals(lines: int) -> np.ndarray:
    return RNG.integers(1, lines // 4 + 1, (3, lines)) * RNG.choice([-1, 1], (3, lines))


def cnf(lines: int) -> str:
    return f"p cnf {lines // 4} {lines}\n" + rows("{} {} {} 0", *literals(lines))


def wcnf(lines: int) -> str:
    weights = np.where(RNG.random(lines) < 0.1, "h", RNG.integers(1, 100, lines).astype(str))
    return rows("{} {} {} {} 0", weights, *literals(lines))


def uai(lines: int) -> str:
    """A strip of binary variables, each coupled to the next and to the fourth from it."""
    size = lines // 6
    first = np.r_[np.arange(size - 1), np.arange(size - 4)]
    second = np.r_[np.arange(1, size), np.arange(4, size)]
    tables = rows("4\n" + "{:.6f} " * 4, *RNG.uniform(0.1, 2, (4, len(first))))
    return f"MARKOV\n{size}\n{'2 ' * size}\n{len(first)}\n{rows('2 {} {}', first, second)}{tables}"


def evidence(lines: int) -> str:
    return f"{lines}\n" + rows("{} {}", np.arange(lines), RNG.integers(2, size=lines))


def nfg_header(lines: int) -> tuple[int, str]:
    moves = math.isqrt(lines)
    return moves**2, f'NFG 1 R "Random" {{ "Row" "Column" }} {{ {moves} {moves} }}\n'


def payoffs(lines: int) -> str:
    cells, header = nfg_header(lines)
    return header + rows("{:.6f} {:.6f}", *RNG.normal(size=(2, cells)))


def outcomes(lines: int) -> str:
    cells, header = nfg_header(lines)
    listed = rows('{{ "" {}/7, {} }}', *RNG.integers(100, size=(2, cells)))
    return f"{header}{{\n{listed}}}\n{' '.join(map(str, range(1, cells + 1)))}\n"


def efg(lines: int) -> str:
    """Chance deals; each player sees part of the deal, and they move at the same time."""
    deals = lines // 7
    deal = np.arange(deals)
    chances = f'"" 1/{deals} ' * deals
    reply = 'p "" 2 {1} "" {{ "call" "fold" }} 0\nt "" {%d} "" {{ {%d}, {%d} }}\nt "" 0'
    form = 'p "" 1 {0} "" {{ "bet" "pass" }} 0\n' + reply % (2, 4, 5) + "\n" + reply % (3, 6, 7)
    sets = deal % 20 + 1, deal // 20 % 20 + 1
    body = rows(form, *sets, 2 * deal + 1, 2 * deal + 2, *RNG.integers(-9, 10, (4, deals)))
    return f'EFG 2 R "Cards" {{ "First" "Second" }}\nc "" 1 "" {{ {chances}}} 0\n{body}'


def counts(lines: int) -> str:
    players, moves = RNG.choice(["Row", "Column"], lines), RNG.integers(1, 4, lines)
    return "player,move,count\n" + rows("{},{},{}", players, moves, moves * RNG.poisson(9, lines))


def survey(lines: int) -> str:
    columns = RNG.choice(["f", "m"], lines), RNG.integers(18, 80, lines), RNG.gamma(9, 300, lines)
    return "id,sex,age,pay\n" + rows("{:07},{},{},{:.2f}", np.arange(lines), *columns)


def european_survey(lines: int) -> str:
    return survey(lines).replace(",", ";").replace(".", ",")


def targets(lines: int) -> str:
    """A tenth as many lines, since more would pass the limit on targets."""
    lines //= 10
    return "column,category,target\n" + rows("c{0},k{0},{1}", np.arange(lines), RNG.random(lines))


def save(folder: Path, name: str, text: str) -> Path:
    (folder / name).write_text(text)
    return folder / name


def model_reader(path: Path) -> Callable[[], object]:
    return partial(pdjax.read, path)


def evidence_reader(path: Path) -> Callable[[], object]:
    size = int(path.read_text().partition("\n")[0])
    return partial(pdjax.read, save(path.parent, path.stem, f"MARKOV\n{size}\n{'2 ' * size}\n0\n"))


def counts_reader(path: Path) -> Callable[[], object]:
    game = save(path.parent, "small.nfg", payoffs(9))
    return partial(read_counts, path, [(game, pdjax.read(game).names())])


def table_reader(path: Path) -> Callable[[], object]:
    def read() -> object:
        table = read_table(path)
        return read_numbers(table, 2), read_numbers(table, 3)

    return read


def targets_reader(path: Path) -> Callable[[], object]:
    return lambda: len(read_targets(path))


READERS = {
    "Gset": ("graph.txt", gset, model_reader),
    "BiqMac": ("matrix.sparse", biqmac, model_reader),
    "DIMACS graph": ("graph.col", col, model_reader),
    "CNF": ("formula.cnf", cnf, model_reader),
    "WCNF": ("formula.wcnf", wcnf, model_reader),
    "UAI": ("strip.uai", uai, model_reader),
    "UAI evidence": ("observed.uai.evid", evidence, evidence_reader),
    "NFG, payoffs": ("payoffs.nfg", payoffs, model_reader),
    "NFG, outcomes": ("outcomes.nfg", outcomes, model_reader),
    "EFG": ("cards.efg", efg, model_reader),
    "Counts": ("counts.csv", counts, counts_reader),
    "Table": ("survey.csv", survey, table_reader),
    "Table, decimal commas": ("european.csv", european_survey, table_reader),
    "Targets, a tenth as long": ("targets.csv", targets, targets_reader),
}


def readers() -> None:
    """Seconds from a path to a prepared model, and the memory that takes."""

    def row(folder: Path, title: str) -> list[object]:
        name, write, reader = READERS[title]
        seconds = []
        for lines in LINES:
            path = save(folder, name, write(lines))
            seconds.append(measure(read := reader(path), seconds=0, repeats=1).warm)
        tracemalloc.start()
        read()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return [title, *seconds, round(path.stat().st_size / 1e6), round(peak / 1e6)]

    headers = ["Format", *(f"{lines:,} lines, s" for lines in LINES), "File, MB", "Peak memory, MB"]
    with tempfile.TemporaryDirectory() as folder:
        print_table(headers, (row(Path(folder), title) for title in READERS))


def run(folder: Path, command: str) -> None:
    """Runs a command in a process of its own, with the compilation cache inside the folder."""
    environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": str(folder / "cache")}
    environment["PYTHONPATH"] = str(Path(pdjax.__file__).parent.parent)
    arguments = [sys.executable, "-m", "pdjax", *command.split()]
    subprocess.run(arguments, cwd=folder, env=environment, check=True, capture_output=True)


def help_pages() -> None:
    names = ["", "qre", "nash", "fit", "anneal", "infer", "reweight", "demo"]
    timings = (measure(partial(run, Path.cwd(), f"{name} --help")).warm for name in names)
    titles = (" ".join(f"`pdjax {name} --help`".split()) for name in names)
    print_table(["Command", "Seconds"], zip(titles, timings, strict=True))


# Each command, its file and the lines of a small, a usual and a ten-times one.
COMMANDS = {
    "qre": ("qre game.nfg --beta 10", payoffs, (9, 1_000, 10_000)),
    "tree": ("qre game.efg --beta 10", efg, (70, 1_000, 10_000)),
    "nash": ("nash game.nfg", payoffs, (9, 1_000, 10_000)),
    "fit": ("fit --counts counts.csv small.nfg", counts, (20, 10_000, 100_000)),
    "anneal": ("anneal graph.txt", gset, (250, 10_000, 100_000)),
    "maxsat": ("anneal formula.cnf", cnf, (200, 10_000, 100_000)),
    "infer": ("infer strip.uai", uai, (120, 6_000, 60_000)),
    "reweight": ("reweight survey.csv --share sex:f=52% --mean age=45", survey, (50, 10**4, 10**5)),
    "demo": ("demo", None, (0,)),
}


def commands(*keys: str) -> None:
    """Seconds for a whole process: the first with an empty cache, and then the same again."""

    def timings(command: str, write: Callable | None, sizes: tuple[int, ...]) -> Iterator[list]:
        for lines in sizes:
            with tempfile.TemporaryDirectory() as name:
                folder = Path(name)
                save(folder, "small.nfg", payoffs(9))
                if write is not None:
                    save(
                        folder, next(word for word in command.split() if "." in word), write(lines)
                    )
                call = partial(run, folder, command)
                first, again = time_once(call)[0], min(time_once(call)[0] for _ in range(2))
            yield [f"`pdjax {command}`", f"{lines:,}" if write else "", first, again]

    found = (row for key in keys for row in timings(*COMMANDS[key]))
    print_table(["Command", "Lines", "First run, s", "Repeated, s"], found)


if __name__ == "__main__":
    jax.config.update("jax_enable_x64", True)
    run_sections(
        {
            "readers": readers,
            "help": help_pages,
            "equilibria": partial(commands, "qre", "tree", "nash"),
            "estimates": partial(commands, "fit", "infer", "reweight", "demo"),
            "searches": partial(commands, "anneal", "maxsat"),
        }
    )
