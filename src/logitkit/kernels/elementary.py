"""`exp` and `log1p` as polynomials, which vectorise where the C library's calls do not."""

import math

from logitkit.kernels.jit import bits_of, float_of, scalar

_LOG_2 = math.log(2.0)
# log 2 in two parts; the first has so few bits that its whole multiples are exact.
_LOG_2_HEAD = 0.693145751953125
_LOG_2_TAIL = 1.4286068203094173e-06
# Adding this rounds to a whole number, which then sits in the low bits.
_ROUNDER = 1.5 * 2.0**52
_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(12, -1, -1))
_ATANH_SERIES = tuple(2 / power for power in range(19, 0, -2))


@scalar
def exp_nonpositive(x: float) -> float:
    """exp(x) for x <= 0, to a few units in the last place; 0 where it would be subnormal."""
    rounded = x * (1 / _LOG_2) + _ROUNDER
    doublings = rounded - _ROUNDER
    remainder = x - doublings * _LOG_2_HEAD - doublings * _LOG_2_TAIL
    series = 0.0
    for term in _EXP_SERIES:
        series = series * remainder + term
    value = series * float_of((bits_of(rounded) + 1023) << 52)
    return 0.0 if x < -708.0 else value


@scalar
def log1p_nonnegative(x: float) -> float:
    """log(1 + x) for x >= 0, as k log 2 + 2 atanh(s) with 2^k the power nearest to 1 + x."""
    exponent = bits_of((1.0 + x) * math.sqrt(2.0)) >> 52
    power = float_of(exponent << 52)
    doublings = float_of(bits_of(_ROUNDER) + exponent - 1023) - _ROUNDER
    s = (x + (1.0 - power)) / (x + (1.0 + power))
    series = 0.0
    for term in _ATANH_SERIES:
        series = series * (s * s) + term
    return doublings * _LOG_2 + s * series
