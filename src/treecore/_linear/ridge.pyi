from treecore._common.arrays import Floats

from .qr_factors import QRFactors

class RidgeFits:
    value: Floats
    coef: Floats
    impurity: Floats
    def __init__(
        self, factors: QRFactors, ridge: Floats, noise: Floats, relevance: float, term_cost: Floats
    ) -> None: ...
    def compute_clipping_gains(self, output_range: Floats, start: int, stop: int) -> Floats: ...

def compute_explained_variance(factors: QRFactors, coef: Floats, impurity: Floats) -> Floats: ...
