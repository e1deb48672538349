"""R's default random stream (Mersenne Twister with inversion), rebuilt on NumPy's MT19937."""

import numpy as np
from scipy import special


class RRandom:
    """The stream after ``set.seed(seed)``."""

    def __init__(self, seed: int) -> None:
        words = []
        for _ in range(51 + 624):
            seed = (69069 * seed + 1) % 2**32
            words.append(seed)
        self._bits = np.random.MT19937()
        self._bits.state = {"bit_generator": "MT19937", "state": {"key": np.array(words[51:], np.uint32), "pos": 624}}

    def runif(self, n: int) -> np.ndarray:
        return self._bits.random_raw(n) / 2**32

    def rnorm(self, n: int) -> np.ndarray:
        coarse, fine = self.runif(2 * n).reshape(n, 2).T
        return special.ndtri((np.floor(2**27 * coarse) + fine) / 2**27)
