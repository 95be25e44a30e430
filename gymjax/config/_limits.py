"""Limits that turn oversized input into a quick refusal.

Raising one is safe. Lowering one would lock people out of files that they have saved.
"""

MAX_BYTES = 1024 * 1024
MAX_DEPTH = 32
MAX_VALUES = 20_000

TOO_DEEP = f"nested more than {MAX_DEPTH} levels deep, which is the limit"
