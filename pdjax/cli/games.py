"""`pdjax qre`, `pdjax nash` and `pdjax fit`."""

import math
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import pdjax
from pdjax.cli import options
from pdjax.cli.files import check_outputs, write_outputs
from pdjax.cli.options import argument, flag, option
from pdjax.cli.output import print_json, print_line, print_table
from pdjax.cli.plot import image_format, render

if TYPE_CHECKING:
    from pdjax.games._qre import Equilibrium
    from pdjax.models._game import Game

_GAME_FILES = (".nfg", ".efg")

GameFile = Annotated[Path, argument("A Gambit .nfg or .efg file.")]


def qre(
    file: GameFile,
    beta: Annotated[
        list[float] | None,
        option("X", "Rationality; 1 by default. Repeat it for each player's own.", "--beta", "-b"),
    ] = None,
    break_symmetry: Annotated[
        bool, flag("--break-symmetry", "Leave a symmetric branch where it bifurcates.")
    ] = False,
    plot: Annotated[
        Path | None, option("FILE", "Draw the principal branch, as .png, .svg or .pdf.")
    ] = None,
    json: options.Json = False,
) -> None:
    """Find a game's logit quantal response equilibrium."""
    game, betas = _read_game(file), beta or [1.0]
    if len(betas) not in (1, game.players):
        raise ValueError(f"give --beta once, or once for each of the {game.players} players")
    if plot is not None:
        if len(betas) > 1:
            raise ValueError("--plot needs one beta for all players")
        image_format(plot)
        check_outputs([plot], [file])
    result = pdjax.qre(game, betas[0] if len(betas) == 1 else betas, break_symmetry=break_symmetry)
    if plot is not None:
        write_outputs({plot: render(pdjax.games.curve(game, betas[0]), plot)})
    if json:
        print_json(result)
    else:
        print_equilibrium(
            game, result, f"Logit equilibrium at beta {', '.join(f'{b:g}' for b in betas)}"
        )


def nash(
    file: GameFile,
    tolerance: Annotated[float | None, option("X", "Stop at this regret.")] = None,
    json: options.Json = False,
) -> None:
    """Find a Nash equilibrium of a game.

    It is the one at the end of the principal branch of logit equilibria.
    """
    game = _read_game(file)
    result = pdjax.nash(game, tolerance=tolerance)
    if json:
        print_json(result)
    else:
        print_equilibrium(game, result, f"Nash equilibrium, with regret {float(result.regret):.2g}")


def fit(
    files: Annotated[
        list[Path], argument("One or more .nfg or .efg games, and then their counts.")
    ],
    counts: Annotated[Path | None, option("FILE", "The counts, if not the last FILE.")] = None,
    per_player: Annotated[bool, flag("--per-player", "Fit a beta for each player.")] = False,
    separator: options.Separator = None,
    decimal: options.Decimal = None,
    json: options.Json = False,
) -> None:
    """Estimate beta from observed play, by maximum likelihood.

    The counts are a table with the columns player, move and count, and also set for a game tree
    and game for several games.
    """
    from pdjax.formats.counts import read_counts
    from pdjax.formats.text import extension

    if counts is None:
        *files, counts = files
    if not files or extension(counts) in _GAME_FILES:
        raise ValueError("fit needs a game and its counts: pdjax fit GAME.nfg COUNTS.csv")
    games = list(map(_read_game, files))
    labelled = [(file, game.names()) for file, game in zip(files, games, strict=True)]
    seen = read_counts(counts, labelled, separator=separator, decimal=decimal)
    profiles = [
        own if game.names().sets else [sets[0] for sets in own]
        for game, own in zip(games, seen, strict=True)
    ]
    result = pdjax.games.fit(games, profiles, per_player=per_player)
    if json:
        print_json(result)
        return
    names = games[0].names().players if per_player else ["all"]
    estimates = zip(names, result.beta.reshape(-1), result.stderr.reshape(-1), strict=True)
    rows = ([n, f"{b:.6g}", "n/a" if math.isnan(e) else f"{e:.3g}"] for n, b, e in estimates)
    print_table(["Player"], ["Beta", "Standard error"], rows)
    print_line()
    print_line(f"Log-likelihood: {float(result.log_likelihood):.6f}")
    for note in result.notes:
        # The library counts players from 0, and a file names them or counts from 1.
        print_line(re.sub(r"player (\d+)", lambda match: f"player {names[int(match[1])]!r}", note))


def _read_game(file: Path) -> "Game":
    from pdjax.formats import read, require_extension

    require_extension(file, *_GAME_FILES)
    game: Game = read(file)
    return game


def print_equilibrium(game: "Game", result: "Equilibrium", heading: str) -> None:
    import jax

    labels, result = game.names(), jax.device_get(result)
    for line in filter(None, (labels.title, heading)):
        print_line(line)
    print_line()
    rows, last = [], None
    for player, place, probs in labels.sets_of(result.probs):
        for move, name in enumerate(labels.moves[player][place]):
            first, last = player != last, player
            where = ["" if move else labels.sets[player][place]] if labels.sets else []
            owner, payoff = (
                (labels.players[player], f"{result.payoffs[player]:.6g}") if first else ("", "")
            )
            rows.append([owner, *where, name, f"{probs[move]:.6f}", payoff])
    for player, own in enumerate(labels.moves):
        if not own:
            rows.append([labels.players[player], "", "", "", f"{result.payoffs[player]:.6g}"])
    print_table(["Player", *["Set"] * bool(labels.sets), "Move"], ["Probability", "Payoff"], rows)
    if result.folds or result.bifurcations:
        print_line()
        print_line(f"Folds on the way: {result.folds}. Bifurcations: {result.bifurcations}.")
        print_line("The game has other equilibria, and small changes to it can move this one far.")
