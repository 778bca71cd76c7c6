"""Kuhn poker as a tree built in Python: the Nash equilibrium at the end of its branch."""

import itertools

import jax

import pdjax
from pdjax.models import Chance, Decision, Terminal


def betting(first, second):
    """The play after the deal. Each player has put in 1, and knows only its own card."""
    winner = 1 if "JQK".index(first) > "JQK".index(second) else -1

    def ends(gain):
        return Terminal([gain, -gain])

    def facing_bet(player, card):
        fold = ends(-1 if player == 0 else 1)
        return Decision(player, f"{card}, facing a bet", {"fold": fold, "call": ends(2 * winner)})

    checked = {"check": ends(winner), "bet": facing_bet(0, first)}
    opening = {
        "check": Decision(1, f"{second}, after a check", checked),
        "bet": facing_bet(1, second),
    }
    return Decision(0, f"{first}, opening", opening)


def kuhn_poker():
    deals = [betting(*cards) for cards in itertools.permutations("JQK", 2)]
    return pdjax.models.extensive_form(Chance([1 / 6] * 6, deals))


if __name__ == "__main__":
    jax.config.update("jax_enable_x64", True)
    game = kuhn_poker()
    result = pdjax.nash(game)
    print(f"The first player's value is {result.payoffs[0]:.7f}; -1/18 is {-1 / 18:.7f}.")
    print(f"No player can gain more than {result.regret:.1e} by deviating.\n")
    for player, place, probs in game.labels.sets_of(result.probs):
        situation, move = game.labels.sets[player][place], game.labels.moves[player][place][1]
        print(f"Player {player} with {situation + ':':<18} {move:>4}s {probs[1]:6.1%} of the time")
    assert abs(result.payoffs[0] + 1 / 18) < 1e-6
