"""From a file's bytes to text, however an editor saved them."""

import json

from gymjax.config._errors import ConfigError

_DOS_END_OF_FILE = "\x1a"


def decode(data: bytes, name: str) -> tuple[str, str]:
    """Return the text, with stray bytes as lone surrogates, and the name of its encoding.

    Such bytes do no harm in a comment, so the parser decides whether they are an error.
    """
    encoding = json.detect_encoding(data)
    shown = encoding.removesuffix("-sig").upper()
    try:
        text = data.decode(encoding, "surrogateescape")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ConfigError(
            f"{name}:{line}: the file begins as {shown} but is damaged here ({error.reason}). "
            "Save it again as UTF-8."
        ) from None
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    # Joining two files leaves the second one's mark at the start of a line.
    text = text.lstrip("\ufeff").replace("\n\ufeff", "\n")
    return text.rstrip(_DOS_END_OF_FILE), shown
