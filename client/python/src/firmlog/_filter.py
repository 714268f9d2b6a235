"""The tests that a read can have the daemon make of each record."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable

from firmlog import _checks
from firmlog._types import Data
from firmlog.v1 import firmlog_pb2 as pb


@dataclasses.dataclass(frozen=True)
class Filter:
    """A test of a record, for Log.read(). Make one with a static method; `~` negates it."""

    _message: pb.Filter

    @staticmethod
    def regex(expression: str, *, ignore_case: bool = False) -> Filter:
        """A line of the body contains a match. The syntax is RE2's, not that of `re`."""
        return Filter(pb.Filter(regex=_text("an expression", expression), ignore_case=ignore_case))

    @staticmethod
    def header(name: str, value: Data) -> Filter:
        """It has a header with this name and exactly this value."""
        value = _checks.to_bytes("a header value", value)
        return Filter(pb.Filter(header=pb.Header(name=_text("a header name", name), value=value)))

    @staticmethod
    def has_header(name: str) -> Filter:
        """It has a header with this name, whatever its value."""
        return Filter(pb.Filter(header_name=_text("a header name", name)))

    @staticmethod
    def key(key: Data) -> Filter:
        """It has exactly this key. Empty means no key."""
        return Filter(pb.Filter(key=_checks.to_bytes("a key", key)))

    def __invert__(self) -> Filter:
        opposite = pb.Filter()
        opposite.CopyFrom(self._message)
        opposite.negate = not opposite.negate
        return Filter(opposite)


def _text(what: str, text: str) -> str:
    if not isinstance(text, str):
        raise TypeError(f"{what} must be str, not {type(text).__name__}")
    _checks.to_bytes(what, text)  # It may have half of a surrogate pair.
    return text


def messages(filters: Iterable[Filter]) -> list[pb.Filter]:
    given = list(filters)
    if not all(isinstance(each, Filter) for each in given):
        raise TypeError('filters must be a list such as [Filter.regex("ERROR")]')
    return [each._message for each in given]
