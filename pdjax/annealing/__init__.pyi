from ._anneal import AnnealState as AnnealState
from ._anneal import anneal as anneal
from ._anneal import init as init
from ._anneal import result as result
from ._anneal import step as step
from ._dimod import Sampler as Sampler
from ._samples import AnnealResult as AnnealResult
