"""A small file of every format, and a way to read any of them into plain values."""

from pathlib import Path

import jax
import numpy as np

import pdjax
from pdjax.formats.counts import read_counts
from pdjax.formats.numerals import read_numbers
from pdjax.formats.table import read_table
from pdjax.formats.targets import read_targets
from pdjax.models._game import Labels

PAYOFFS = 'NFG 1 R "Dilemma" { "Ann" "Bob" } { 2 2 }\n\n3 3 4 0\n0 4 1 1\n'
OUTCOMES = r"""NFG 1 R "\"Hard\"#1\\" { "Åsa" "[red]Bob" }
{ { "quiet" "talk" }
{ "quiet" "talk" }
}
"A comment
over {two} lines"
{
{ "" 6/2, 3.0 }
{ "sucker" 0, 4 }
{ "" .4e1 0 }
{ "" 1, 1 }
}
1 3 2 4
"""
TREE = """EFG 2 R "Entry" { "Firm" "Firm" }
c "" 1 "" { "boom" 1/4 "bust" 0.75 } 1 "fee" { -1, 0 }
p "" 1 2 "" { "go" "go" } 0
t "" 2 "" { 1, 2 }
t "" 3 "" { 3, 4 }
p "" 1 1 "late" { "a" "b" "c" } 0
t "" 2
t "" 0
p "" 2 1 "" { "x" } 3
t "" 4 "" { 10, 10 }
"""
WEATHER = "BAYES\n2\n2 3\n2\n1 0\n2 0 1\n\n2\n0.8 0.2\n\n6\n0.5 0.5 0\n0.1 0.3 0.625\n"
SAMPLES = {
    "payoffs.nfg": PAYOFFS.replace("1 1\n", "1 12\n"),
    "outcomes.nfg": OUTCOMES,
    "tree.efg": TREE,
    "graph.txt": "12 3\n1 2 1\n2 11 -1.5\n3 12 25\n",
    "bare.gset": "12 3\n1 2\n2 11\n3 12\n",
    "matrix.sparse": "12 3\n1 1 -3\n2 11 5\n3 12 25\n",
    "graph.col": "p edge 12 3\ne 1 2\ne 2 11\ne 3 12\n",
    "formula.cnf": "p cnf 12 3\n1 -2 0\n2 11\n-4 0\n10 -12 0\n",
    "top.wcnf": "p wcnf 12 3 50\n50 1 -2 0\n3 2 11 -4 0\n20 10 0\n",
    "stated.wcnf": 'c "ncls": 3,\nh 1 -2 0\n3 2 11 -4 0\n20 10 0\n',
    "headless.wcnf": "h 1 -2 0\n3 2 11 -4 0\n20 10 0\n",
    "weather.uai": WEATHER,
    "seen.evid": "2\n0 1\n11 10\n",
    "counts.csv": "player,move,count\nÅsa,quiet,20\nÅsa,talk,80\n2,1,15\n",
    "people.csv": 'name,âge,pay\n007,30.5,"1200"\n"Åsa,B",41.5,2100\nc,25.5,1500\n',
    "targets.csv": "column,category,target\nsex,f,60\nsex,mâle,40\nage,,45\n",
    "targets.json": '{\n"sex": {"f": 60, "mâle": 40},\n"age": 45\n}\n',
}
_LABELS = Labels("", ("Åsa", "Bob"), ((("quiet", "talk"),),) * 2)


def contents(path):
    """What a file holds, as values that compare with ==. Its name says which sample it is like."""
    name = path.name.lower()
    if "counts" in name:
        return np.array(read_counts(path, [(Path("game.nfg"), _LABELS)])).tolist()
    if "people" in name:
        table = read_table(path, is_name=lambda cell: cell.strip() in ("âge", "pay"))
        numbers = [read_numbers(table, k).tolist() for k in range(1, len(table.names))]
        return table.names, [cell.strip() for cell in table.column(0)], numbers
    if "targets" in name:
        return [target[:-1] for target in read_targets(path)]
    if ".evid" in name:
        (model := path.with_name("observed.uai")).write_text(f"MARKOV 12 {'11 ' * 12} 0")
        return pdjax.read(model, evidence=path).structure.evidence
    leaves, structure = jax.tree.flatten(pdjax.read(path))
    return structure, [np.asarray(leaf).tolist() for leaf in leaves]
