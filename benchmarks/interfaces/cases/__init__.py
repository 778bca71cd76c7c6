"""A case for every public function, by package."""

from benchmarks.interfaces.cases import discrete, entropy, equilibria, products, searches

PACKAGES = {
    "core": products.CORE,
    "models": products.MODELS,
    "games": equilibria.GAMES,
    "batch": equilibria.BATCH,
    "annealing": discrete.ANNEALING,
    "inference": discrete.INFERENCE,
    "blackbox": searches.BLACKBOX,
    "gaussian": searches.GAUSSIAN,
    "maxent": entropy.MAXENT,
}
