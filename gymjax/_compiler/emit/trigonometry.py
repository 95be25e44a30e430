"""Sine and cosine in plain arithmetic, for float32 on a CPU, where XLA calls libm per element.

The argument is reduced in fixed point against the binary digits of 1/(2 pi), which is accurate for
every float32. The absolute error is below 2e-7; infinities give NaN.
"""

from typing import Any

import jax
import numpy as np
from jax import lax

from gymjax._compiler.emit import moves
from gymjax._compiler.emit.platform import is_cpu

_F, _U = np.float32, np.uint32
# 2^192 / (2 pi), rounded down.
_DIGITS = 0x28BE60DB_9391054A_7F09D5F4_7D4D3770_36D8A566_4F10E410
# A minimax fit of (sin r - r) / r^3 on [-pi/2, pi/2], in powers of r^2, the highest first.
_SINE = (
    2.6057496143039316e-06,
    -1.9809589139185846e-04,
    8.33306647837162e-03,
    -0.16666659712791443,
)


def _tables() -> tuple[np.ndarray, np.ndarray]:
    """For each float32 exponent, the angle of one unit of the mantissa, in 2^-32 turns."""
    # A float is mantissa * 2^(exponent - 150). This keeps 32 bits beyond the unit.
    scaled = [(_DIGITS << exponent) >> (192 + 150 - 64) for exponent in range(256)]
    whole = np.array([each >> 32 & 0xFFFFFFFF for each in scaled], _U)
    return whole, np.array([(each & 0xFFFFFFFF) / 2**32 for each in scaled], _F)


_WHOLE, _FRACTION = _tables()


def _turns(x: Any) -> Any:
    """The angle `abs(x)` in 2^-32 turns."""
    bits = lax.bitcast_convert_type(x, _U)
    exponent = lax.bitwise_and(lax.shift_right_logical(bits, _U(23)), _U(255))
    mantissa = lax.bitwise_or(lax.bitwise_and(bits, _U(2**23 - 1)), _U(2**23))
    whole, fraction = (moves.take(table, exponent) for table in (_WHOLE, _FRACTION))
    extra = lax.convert_element_type(lax.mul(_signed(mantissa), fraction), np.int32)
    return lax.add(lax.mul(mantissa, whole), lax.bitcast_convert_type(extra, _U))


def _signed(word: Any) -> Any:
    return lax.convert_element_type(lax.bitcast_convert_type(word, np.int32), _F)


def _sine_of_turns(turns: Any) -> tuple[Any, Any]:
    """An angle in [-pi/2, pi/2] with the same sine, up to the sign bit that comes with it."""
    angle = lax.mul(_signed(lax.shift_left(turns, _U(1))), _F(np.pi / 2**32))
    return angle, lax.bitwise_and(lax.add(turns, _U(2**30)), _U(2**31))


def _polynomial(angle: Any, sign: Any, x: Any) -> Any:
    square, total = lax.mul(angle, angle), _F(_SINE[0])
    for coefficient in _SINE[1:]:
        total = lax.add(lax.mul(total, square), _F(coefficient))
    value = lax.min(lax.max(lax.add(angle, lax.mul(lax.mul(angle, square), total)), _F(-1)), _F(1))
    value = lax.bitcast_convert_type(lax.bitwise_xor(lax.bitcast_convert_type(value, _U), sign), _F)
    return lax.select(lax.is_finite(x), value, lax.full_like(value, np.nan))


@jax.custom_jvp
@jax.jit
def _sin(x: Any) -> Any:
    angle, sign = _sine_of_turns(_turns(x))
    # Small arguments need no reduction, and keep their relative accuracy.
    size = lax.abs(x)
    angle = lax.select(lax.lt(size, _F(1.5)), size, angle)
    own_sign = lax.bitwise_and(lax.bitcast_convert_type(x, _U), _U(2**31))
    return _polynomial(angle, lax.bitwise_xor(sign, own_sign), x)


@jax.custom_jvp
@jax.jit
def _cos(x: Any) -> Any:
    return _polynomial(*_sine_of_turns(lax.add(_turns(x), _U(2**30))), x)


_sin.defjvps(lambda change, _, x: change * _cos(x))
_cos.defjvps(lambda change, _, x: -change * _sin(x))


def sin(x: Any) -> Any:
    return _sin(x) if x.dtype == _F and is_cpu() else lax.sin(x)


def cos(x: Any) -> Any:
    return _cos(x) if x.dtype == _F and is_cpu() else lax.cos(x)
