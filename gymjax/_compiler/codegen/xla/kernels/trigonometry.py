"""Sine and cosine in plain arithmetic, for float32 on a CPU, where XLA calls libm per element.

The argument is reduced in fixed point against the binary digits of 1/(2 pi), which is accurate for
every float32. The absolute error is below 2e-7; infinities give NaN.
"""

from typing import Any

import jax
import numpy as np
from jax import lax

from gymjax._compiler.codegen.xla.fusion_barriers import is_cpu

_F, _I = np.float32, np.int32
_SIGN = _I(-(2**31))
# 2^192 / (2 pi), rounded down.
_DIGITS = 0x28BE60DB_9391054A_7F09D5F4_7D4D3770_36D8A566_4F10E410
# The first two words are the angle of the last bit of 1.0, in 2^-32 and 2^-64 turns. For each
# higher exponent, that angle starts one bit further on.
_WORDS = np.array([_DIGITS >> (183 - 32 * i) & 0xFFFFFFFF for i in range(6)], np.uint32).view(_I)
# A minimax fit of (sin r - r) / r^3 on [-pi/2, pi/2], in powers of r^2, the highest first.
_SINE = (
    2.6057496143039316e-06,
    -1.9809589139185846e-04,
    8.33306647837162e-03,
    -0.16666659712791443,
)


def _bits(x: Any) -> Any:
    return lax.bitcast_convert_type(x, _I)


def _float(whole: Any) -> Any:
    return lax.convert_element_type(whole, _F)


def _turns(x: Any) -> Any:
    """The angle `abs(x)` in 2^-32 turns, if it is at least 1."""
    mantissa = lax.bitwise_or(lax.bitwise_and(_bits(x), _I(2**23 - 1)), _I(2**23))
    whole, fraction = _digits_from(lax.sub(lax.shift_right_logical(_bits(x), _I(23)), _I(127)))
    scaled = lax.mul(_float(mantissa), _F(2**-31))
    extra = lax.mul(scaled, _float(lax.shift_right_logical(fraction, _I(1))))
    return lax.add(lax.mul(mantissa, whole), lax.convert_element_type(extra, _I))


def _digits_from(position: Any) -> list:
    """Two words of digits, from a bit (modulo 128) on. A table lookup would not vectorise."""
    words: list[Any] = [lax.full_like(position, word) for word in _WORDS]
    for skipped in (2, 1):
        stays = lax.eq(lax.bitwise_and(position, _I(32 * skipped)), _I(0))
        words = [lax.select(stays, *pair) for pair in zip(words, words[skipped:], strict=False)]
    shift = lax.bitwise_and(position, _I(31))
    rest = lax.sub(_I(32), shift)
    return [
        lax.bitwise_or(lax.shift_left(words[i], shift), lax.shift_right_logical(words[i + 1], rest))
        for i in (0, 1)
    ]


def _sine(x: Any, turns: Any, small_angle: Any, flips: Any) -> Any:
    """The sine of `turns`, or of `small_angle` where `x` needs no reduction, signed by `flips`."""
    is_small = lax.lt(lax.abs(x), _F(1))
    angle = lax.mul(lax.abs(_float(lax.shift_left(turns, _I(1)))), _F(np.pi / 2**32))
    angle = lax.select(is_small, small_angle, angle)
    square, total = lax.mul(angle, angle), _F(_SINE[0])
    for coefficient in _SINE[1:]:
        total = lax.add(lax.mul(total, square), _F(coefficient))
    size = lax.min(_bits(lax.add(angle, lax.mul(lax.mul(angle, square), total))), _F(1).view(_I))
    sign = lax.bitwise_and(lax.select(is_small, flips, lax.bitwise_xor(turns, flips)), _SIGN)
    value = lax.bitcast_convert_type(lax.bitwise_or(size, sign), _F)
    return lax.select(lax.is_finite(x), value, lax.full_like(x, np.nan))


@jax.custom_jvp
@jax.jit
def _sin(x: Any) -> Any:
    return _sine(x, _turns(x), lax.abs(x), _bits(x))


@jax.custom_jvp
@jax.jit
def _cos(x: Any) -> Any:
    return _sine(
        x,
        lax.add(_turns(x), _I(2**30)),
        lax.sub(_F(np.pi / 2), lax.abs(x)),
        lax.full_like(x, 0, _I),
    )


_sin.defjvps(lambda change, _, x: change * _cos(x))
_cos.defjvps(lambda change, _, x: -change * _sin(x))


def sin(x: Any) -> Any:
    return _sin(x) if x.dtype == _F and is_cpu() else lax.sin(x)


def cos(x: Any) -> Any:
    return _cos(x) if x.dtype == _F and is_cpu() else lax.cos(x)
