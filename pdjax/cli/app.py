"""The command's entry point. Commands import JAX only when they run, so help comes at once."""

import contextlib
import gc
import io
import os
import re
import signal
import sys
from collections.abc import Sequence
from pathlib import Path

import typer

from pdjax.cli import anneal, demo, games, infer, reweight
from pdjax.cli.output import print_remark

_FAILED_SOLVE, _BAD_INPUT, _INTERRUPTED = 1, 2, 130
_HELP = ["--help", "-h"]
# A solver's message names its Python arguments, and these are spelt differently as options.
_ARGUMENT = re.compile(r"(?<!\S)(time_limit|max_parents|per_player|break_symmetry)(?![^\s,;])")
# Importing and tracing make a million objects that all stay. Looking for garbage among them
# after every 700, as Python does, takes a fifth of a short command's time.
_OBJECTS_BETWEEN_COLLECTIONS = 100_000

app = typer.Typer(
    help="Differentiable free-energy solvers in JAX.",
    epilog="Exit codes: 0 with an answer, 1 if the solve fails, 2 for bad input.",
    add_completion=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": _HELP},
)
for command in (
    games.qre,
    games.nash,
    games.fit,
    anneal.anneal,
    infer.infer,
    reweight.reweight,
    demo.demo,
):
    app.command()(command)


def configure_jax() -> None:
    """Turns on float64, and the caches that spare a repeated command its tracing and compiling."""
    import jax

    from pdjax.runtime import programs

    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    folder = _cache_folder() if jax.config.values["jax_enable_compilation_cache"] else None
    jax.config.update("jax_compilation_cache_dir", folder and str(folder))
    programs.keep_in(folder)


def _cache_folder() -> Path | None:
    """Where compiled programs are kept, unless nothing can be written there."""
    with contextlib.suppress(OSError, RuntimeError):
        caches = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        folder = Path(os.environ.get("JAX_COMPILATION_CACHE_DIR") or caches / "pdjax")
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if os.access(folder, os.W_OK):
            return folder
    return None


def run(arguments: Sequence[str]) -> int:
    """Runs one command and returns its exit code."""
    arguments = arguments or ["--help"]
    try:
        if set(_HELP).isdisjoint(arguments):
            configure_jax()
        code = app(arguments, prog_name="pdjax", standalone_mode=False) or 0
        print(end="", flush=True)
        return int(code)
    except typer.TyperException as error:
        return _complain(error.format_message(), _BAD_INPUT)
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        return _complain(f"{place}{error.strerror or error}", _BAD_INPUT)
    except ValueError as error:
        return _complain(str(error), _BAD_INPUT)
    except RuntimeError as error:
        return _complain(str(error), _FAILED_SOLVE)
    except MemoryError:
        return _complain("the problem does not fit in memory", _FAILED_SOLVE)
    except KeyboardInterrupt:
        return _INTERRUPTED


def main() -> None:
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    if hasattr(signal, "SIGPIPE"):  # End quietly when a reader such as `head` has had enough.
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    code = run(sys.argv[1:])
    if sys.stdout is not None:
        with contextlib.suppress(OSError):  # `run` has said so, and Python would say it again.
            sys.stdout.close()
    gc.freeze()  # The process is ending, so collecting its garbage would gain nothing.
    sys.exit(code)


def _complain(message: str, code: int) -> int:
    print_remark(_ARGUMENT.sub(lambda name: "--" + name[0].replace("_", "-"), message))
    return code
