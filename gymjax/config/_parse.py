"""From YAML text to a tree of untyped text that remembers where each part was written.

The tree is built from the parser's events, so no constructor ever runs and each limit is
enforced as soon as it is crossed.
"""

import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, NoReturn, Self

from ruamel.yaml import YAML, events
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.reader import ReaderError
from ruamel.yaml.scanner import Scanner

from gymjax.config._errors import MAX_BYTES, MAX_DEPTH, MAX_VALUES, TOO_DEEP, ConfigError, suggest

_STANDARD = "tag:yaml.org,2002:"
_SCALAR_TAGS = ("!!str", "!!int", "!!float", "!!bool", "!!null", "!dtype", "!path")
_OCTAL_OR_BASE_60 = re.compile(r"[-+]?(0[0-7_]+|[0-9][0-9_]*(:[0-5]?[0-9])+(\.[0-9_]*)?)")
_FALSE_SPACES = "\u00a0\u2002\u2003\u2007\u2009\u200b\u202f\u2060\u3000\ufeff"
_CURLY_QUOTED = re.compile("[\u2018\u201c\u201e].*[\u2019\u201c\u201d]")
_DIGIT_GROUP = re.compile("[0-9],0[0-9]+")
_STRAY_BYTE = re.compile("[\udc80-\udcff]")
_BLANK_REST = re.compile(r"[ \t]*[#\n\0]")


class Scalar(str):
    """A scalar as written. Its type is settled later, when the schema is known."""

    place: str
    tag: str | None  # None when unquoted and untagged

    def __new__(cls, text: str, place: str, tag: str | None = None) -> Self:
        self = super().__new__(cls, text)
        self.place, self.tag = place, tag
        return self


class Items(list[Any]):
    place: str


class Entries(dict[Any, Any]):
    place: str


def parse(text: str, place_of_line: Callable[[int], str], encoding: str = "UTF-8") -> Any:
    """Parse one document into `Entries`, `Items` and `Scalar`s, or None if there is none."""
    text, stray_bytes = _STRAY_BYTE.subn("\ufffd", text)
    damaged = encoding if stray_bytes else None
    yaml = YAML(typ="safe", pure=True)
    yaml.Scanner = _TabTolerantScanner
    try:
        return _TreeBuilder(_events(yaml, text, place_of_line), place_of_line, damaged).document()
    except ReaderError as error:
        place = place_of_line(text.count("\n", 0, error.position) + 1)
        cause = f"the control character U+{error.character:04X} is not allowed in YAML"
        cause += "" if error.character else ". If the file is UTF-16, save it as UTF-8"
    except MarkedYAMLError as error:
        line, cause = _syntax_error(error, text)
        place = place_of_line(line)
    raise ConfigError(f"{place}: {cause}")


def _events(yaml: YAML, text: str, place_of_line: Callable[[int], str]) -> Iterator[Any]:
    line = 1
    try:
        for event in yaml.parse(text):
            line = event.end_mark.line + 1
            yield event
    except (AssertionError, ValueError, OverflowError) as error:
        # ruamel.yaml lets these through for an unknown %YAML version or an escape beyond Unicode.
        raise ConfigError(f"{place_of_line(line)}: invalid YAML: {error}") from None


class _TabTolerantScanner(Scanner):
    """YAML forbids tabs only as indentation, but ruamel.yaml stops at any between two tokens."""

    def scan_to_next_token(self) -> Any:
        super().scan_to_next_token()
        reader = self.reader
        while reader.peek() == "\t":
            text, at = reader.buffer, reader.pointer
            indents = not text[text.rfind("\n", 0, at) + 1 : at].strip(" \t")
            if indents and not _BLANK_REST.match(text, at):
                return
            while reader.peek() in " \t":
                reader.forward()
            super().scan_to_next_token()


def _syntax_error(error: MarkedYAMLError, text: str) -> tuple[int, str]:
    mark = error.problem_mark or error.context_mark
    if text[mark.index : mark.index + 1] == "\t":
        return mark.line + 1, "YAML does not allow a tab here. Indent with spaces."
    cause = f"invalid YAML: {error.problem}"
    if error.context and error.context_mark:
        cause += f", {error.context} that starts on line {error.context_mark.line + 1}"
    return mark.line + 1, f"{cause}."


class _Anchored(NamedTuple):
    node: Any
    values: int
    characters: int
    height: int


class _TreeBuilder:
    def __init__(
        self, stream: Iterator[Any], place_of_line: Callable[[int], str], damaged: str | None
    ) -> None:
        self._events = stream
        self._place_of_line = place_of_line
        self._damaged = damaged  # The encoding, if U+FFFD stands for bytes that are not of it.
        self._declares_yaml_1_1 = False
        self._anchors: dict[str, _Anchored | None] = {}  # None while the node is still open
        self._values = self._characters = self._deepest = 0

    def document(self) -> Any:
        found = None
        for event in self._events:
            if not isinstance(event, events.DocumentStartEvent):
                continue
            self._declares_yaml_1_1 = event.version == (1, 1)
            node = self._node(next(self._events), depth=0)
            if isinstance(node, Scalar) and not node and node.tag is None:
                continue  # a stray `---`
            if found is not None:
                self._refuse(event, "a second YAML document starts here, and a config is one.")
            found = node
        return found

    def _place(self, event: Any) -> str:
        return self._place_of_line(event.start_mark.line + 1)

    def _refuse(self, event: Any, cause: str) -> NoReturn:
        raise ConfigError(f"{self._place(event)}: {cause}")

    def _count(self, event: Any, values: int, characters: int, depth: int) -> None:
        self._values += values
        self._characters += characters
        self._deepest = max(self._deepest, depth)
        if depth > MAX_DEPTH:
            self._refuse(event, f"{TOO_DEEP}.")
        for count, limit, unit in (
            (self._values, MAX_VALUES, "keys and values"),
            (self._characters, MAX_BYTES, "characters"),
        ):
            if count > limit:
                self._refuse(event, f"over the limit of {limit:,} {unit}, with aliases expanded.")

    def _node(self, event: Any, depth: int) -> Any:
        if isinstance(event, events.AliasEvent):
            return self._alias(event, depth)
        if event.anchor is None:
            return self._content(event, depth)
        self._anchors[event.anchor] = None
        values, characters, deepest = self._values, self._characters, self._deepest
        self._deepest = depth
        node = self._content(event, depth)
        self._anchors[event.anchor] = _Anchored(
            node, self._values - values, self._characters - characters, self._deepest - depth
        )
        self._deepest = max(self._deepest, deepest)
        return node

    def _alias(self, event: Any, depth: int) -> Any:
        name = event.anchor
        if name not in self._anchors:
            hint = suggest(name, self._anchors) if self._anchors else "Quote it if it is text."
            self._refuse(event, f"*{name} has no anchor above it. {hint}")
        anchored = self._anchors[name]
        if anchored is None:
            self._refuse(event, f"*{name} is used inside its own anchor, so it would never end.")
        self._count(event, anchored.values, anchored.characters, depth + anchored.height)
        return anchored.node

    def _content(self, event: Any, depth: int) -> Any:
        if isinstance(event, events.ScalarEvent):
            self._count(event, 1, len(event.value), depth)
            return self._scalar(event)
        self._count(event, 1, 0, depth + 1)
        is_mapping = isinstance(event, events.MappingStartEvent)
        self._tag(event, ("!!map",) if is_mapping else ("!!seq",))
        children = []
        while not isinstance(child := next(self._events), events.CollectionEndEvent):
            children.append(self._node(child, depth + 1))
        node = _entries(children) if is_mapping else Items(children)
        node.place = self._place(event)
        return node

    def _tag(self, event: Any, allowed: tuple[str, ...]) -> str | None:
        tag = None if event.tag is None else str(event.tag).replace(_STANDARD, "!!")
        if tag is not None and tag not in allowed:
            self._refuse(event, f"the tag {tag} is not allowed: a config holds only plain data.")
        return tag

    def _scalar(self, event: Any) -> Scalar:
        text = event.value
        if self._damaged and "\ufffd" in text:
            self._refuse(event, f"this text is not {self._damaged}. Save the file as UTF-8.")
        tag = self._tag(event, _SCALAR_TAGS) or ("!!str" if event.style else None)
        if tag is None:
            self._refuse_lookalikes(event, text)
        # JSON spells a character beyond U+FFFF as two escapes.
        text = text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
        return Scalar(text, self._place(event), tag)

    def _refuse_lookalikes(self, event: Any, text: str) -> None:
        if text != text.strip(_FALSE_SPACES) or any(f":{c}" in text for c in _FALSE_SPACES):
            self._refuse(event, f"{text!r} holds a character that only looks like a space.")
        if _CURLY_QUOTED.fullmatch(text):
            self._refuse(event, f"{text} has curly quotes. Use straight ones.")
        start = event.start_mark
        before = start.buffer[max(start.pointer - 2, 0) : start.pointer]
        if before.endswith(",") and _DIGIT_GROUP.fullmatch(before + text):
            self._refuse(event, f"a comma starts a new item, here {text}. Write 1_000 or 0.001.")
        if self._declares_yaml_1_1 and _OCTAL_OR_BASE_60.fullmatch(text):
            self._refuse(event, f"YAML 1.1 and 1.2 disagree on {text}. Quote it or use decimal.")


def _entries(keys_and_values: list[Any]) -> Entries:
    entries = Entries()
    first_places: dict[str, str] = {}
    for key, value in zip(keys_and_values[::2], keys_and_values[1::2], strict=True):
        if not isinstance(key, Scalar):
            raise ConfigError(f"{key.place}: a key must be a single value, not a list or mapping.")
        if key in first_places:
            raise ConfigError(
                f"{key.place}: duplicate key {str(key)!r}, first set at {first_places[key]}."
            )
        first_places[key] = key.place
        if key == "<<" and key.tag is None:
            inherited: list[Any] = value if isinstance(value, Items) else [value]
            if not all(isinstance(source, Entries) for source in inherited):
                raise ConfigError(f"{key.place}: << takes a mapping or a list of mappings.")
            for source in inherited:
                entries.update({name: item for name, item in source.items() if name not in entries})
        else:
            set_in_place(entries, key, value)
    return entries


def set_in_place(entries: dict[Any, Any], key: Any, value: Any) -> None:
    """`entries[key] = value`, where `key` takes the place of an equal one, written elsewhere."""
    if key in entries:
        items = [(key if old == key else old, item) for old, item in entries.items()]
        entries.clear()
        entries.update(items)
    entries[key] = value
