"""Linear algebra for the shape that random effects give. It knows nothing of statistics.

A `BlockMatrix` is assembled piece by piece, and then used only through its `Cholesky` factor: `solve`, `logdet`, and
a `SelectedInverse`, which gives chosen entries of the inverse without forming it.
"""

from .border import Pattern, compact
from .cholesky import Bordered, Cholesky, Elimination, eliminate, factorise
from .inverse import SelectedInverse, matrix_power, symmetric_root
from .linear_map import LinearMap
from .linked import Chain, Clusters, Linked, LinkedFactor, factor_linked
from .matrix import BlockMatrix, Entries, Penalty, block_diagonal, inverses
from .nested import Groups, NestedMatrix
from .whitening import Whitening, whiten, whiten_from_gram

__all__ = [
    "BlockMatrix",
    "Bordered",
    "Chain",
    "Cholesky",
    "Clusters",
    "Elimination",
    "Entries",
    "Groups",
    "LinearMap",
    "Linked",
    "LinkedFactor",
    "NestedMatrix",
    "Pattern",
    "Penalty",
    "SelectedInverse",
    "Whitening",
    "block_diagonal",
    "compact",
    "eliminate",
    "factor_linked",
    "factorise",
    "inverses",
    "matrix_power",
    "symmetric_root",
    "whiten",
    "whiten_from_gram",
]
