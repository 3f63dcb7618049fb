"""Logarithms in plain arithmetic, so that compiled loops can be vectorised.

A call to the C library's `log` or `lgamma` prevents vectorisation.
"""

import numpy as np

from omicskit.numerics.jit import jit_kernel

_ROOT_HALF_BITS = int(np.float64(np.sqrt(0.5)).view(np.int64))
_LOG_TWO = float(np.log(2))
_LOG_ROOT_TWO_PI = float(np.log(2 * np.pi) / 2)

_jit_inline = jit_kernel(fastmath={"contract"}, inline="llvm")


@_jit_inline
def approximate_log(x: float) -> float:
    """Compute log x for a positive, finite x from the series of artanh, within 1e-12."""
    bits = np.float64(x).view(np.int64)
    exponent = (bits - _ROOT_HALF_BITS) >> 52
    mantissa = np.int64(bits - (exponent << 52)).view(np.float64)
    ratio = (mantissa - 1) / (mantissa + 1)
    square = ratio * ratio
    tail = 1 / 7 + square * (1 / 9 + square * (1 / 11 + square / 13))
    series = 1 + square * (1 / 3 + square * (1 / 5 + square * tail))
    return float(exponent * _LOG_TWO + 2 * ratio * series)


@_jit_inline
def approximate_log_gamma(x: float) -> float:
    """Compute log gamma(x) for a positive x from Stirling's series at x + 4, within 1e-7."""
    shifted = x + 4
    inverse = 1 / shifted
    series = inverse * (1 / 12 - inverse * inverse * (1 / 360 - inverse * inverse * (1 / 1260)))
    stirling = (shifted - 0.5) * approximate_log(shifted) - shifted + _LOG_ROOT_TWO_PI + series
    return stirling - approximate_log(x * (x + 1) * (x + 2) * (x + 3))
