"""Lists, tuples, deques, dicts and sets."""
