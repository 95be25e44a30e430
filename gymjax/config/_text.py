"""From a file's bytes to text, however an editor saved them."""

import codecs

from gymjax.config._errors import ConfigError

# UTF-32 comes first because its little-endian mark begins with that of UTF-16.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)
# Without a mark, the zero bytes of an ASCII first character give the encoding away.
_ZERO_BYTES = (
    ((False, True, True, True), "utf-32-le"),
    ((True, True, True, False), "utf-32-be"),
    ((False, True), "utf-16-le"),
    ((True, False), "utf-16-be"),
)
_DOS_END_OF_FILE = "\x1a"


def decode(data: bytes, name: str) -> tuple[str, bool]:
    """Return the text, and whether U+FFFD stands in it for bytes that are not UTF-8.

    Such bytes do no harm in a comment, so the parser decides whether they are an error.
    """
    encoding = _encoding_of(data)
    try:
        text, damaged = data.decode(encoding), False
    except UnicodeDecodeError as error:
        if encoding != "utf-8":
            line = data[: error.start].decode(encoding).count("\n") + 1
            raise ConfigError(
                f"{name}:{line}: the file begins as {encoding.upper()} but is damaged here "
                f"({error.reason}). Save it again as UTF-8."
            ) from None
        text, damaged = data.decode(encoding, errors="replace"), True
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    # Joining two files leaves the second one's mark at the start of a line.
    text = text.lstrip("\ufeff").replace("\n\ufeff", "\n")
    return text.rstrip(_DOS_END_OF_FILE), damaged


def _encoding_of(data: bytes) -> str:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding
    zeros = tuple(byte == 0 for byte in data[:4])
    return next(
        (name for pattern, name in _ZERO_BYTES if zeros[: len(pattern)] == pattern), "utf-8"
    )
