"""The values of `Random` operands on the CPU, several from each 64-bit word of the generator."""

import math
from functools import cache
from statistics import NormalDist

import numpy as np

from .operands import Random

_BIN_COUNT = 1 << 16


@cache
def _compute_quantiles(distribution: str, dtype: np.dtype) -> np.ndarray:
    """The quantiles at the centres of 2¹⁶ equally probable bins, so a probability is met to 8e-6."""
    probabilities = (np.arange(_BIN_COUNT) + 0.5) / _BIN_COUNT
    if distribution == "logistic":
        return np.log(probabilities / (1 - probabilities)).astype(dtype)
    return np.array(list(map(NormalDist().inv_cdf, probabilities.tolist())), dtype)


class RandomStream:
    """Fills `out` with the next step's values of `operand`.

    Each row has a fixed position in the generator's sequence, so the values do not depend on how rows are divided
    among threads.
    """

    def __init__(self, operand: Random, out: np.ndarray) -> None:
        is_mask = operand.distribution == "mask"
        value_bytes = 1 if is_mask and (operand.zero_probability * 256).is_integer() else 2
        row_length = math.prod(operand.shape[1:])
        words_per_row = -(-row_length * value_bytes // 8)
        self._out = out.reshape(len(out), row_length)
        self._bits_dtype = np.dtype(f"u{value_bytes}")
        self._word_shape = (len(out), words_per_row)
        self._skipped_word_count = (operand.full_shape[0] - len(out)) * words_per_row
        self._generator = np.random.PCG64DXSM(operand.key).advance(operand.first_row * words_per_row)
        self._threshold = round(operand.zero_probability * 256**value_bytes)
        self._quantiles = None if is_mask else _compute_quantiles(operand.distribution, out.dtype)

    def fill_output(self) -> None:
        bits = self._generator.random_raw(self._word_shape).view(self._bits_dtype)[:, : self._out.shape[1]]
        if self._skipped_word_count:
            self._generator.advance(self._skipped_word_count)
        if self._quantiles is None:
            np.greater_equal(bits, self._threshold, out=self._out)
        else:
            self._quantiles.take(bits, out=self._out, mode="wrap")  # The default mode copies `out`.
