"""The samplers, written once for all code generators, so that a key gives the same draws in each.

A sampler takes the generator's `Maths`, and numbers with Python's operators: whole arrays for XLA,
and one element at a time for the kernel.
"""

from typing import Any, get_args

from gymjax._compiler.codegen.samplers import continuous, discrete
from gymjax._compiler.codegen.samplers.units import Maths
from gymjax._compiler.ir import Node
from gymjax._compiler.ir.attributes import Sampler

# Their first operand is a key of two words.
KEYED = ("gamma_factor", "vonmises", "binomial")
# A permutation is not made element by element, so each generator has its own.
_ELEMENTWISE = {
    name: (vars(continuous) | vars(discrete))[name]
    for name in get_args(Sampler)
    if name != "permutation"
}


def draw(xp: Maths, node: Node, *args: Any) -> Any:
    table_size = (node.high + 1,) if node.attr.name == "small_poisson" else ()
    return _ELEMENTWISE[node.attr.name](xp, *args, *table_size)
