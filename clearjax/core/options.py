"""Dataclasses of checked, documented options. The scripts turn each field into a flag."""

import ast
import dataclasses
import math
import numbers
from collections.abc import Iterable, Mapping
from typing import Any, Self

from clearjax.core.errors import InputError

LARGEST_INTEGER = 2**31 - 1


def option(default: Any, meaning: str, **limits: Any) -> Any:
    """A field with help and limits: `at_least`, `above`, `at_most`, `below` or `choices`."""
    return dataclasses.field(default=default, metadata={"meaning": meaning, **limits})


def is_plain(value: object) -> bool:
    """Whether a flag can give it and JSON can hold it."""
    if type(value) is tuple:
        return all(isinstance(each, int | float) and is_plain(each) for each in value)
    finite = isinstance(value, float) and math.isfinite(value)
    return finite or value is None or isinstance(value, int | str)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options:
    """The base of every group of options.

    It converts each value, which may be text, to the type of its default and checks its limits.
    """

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            object.__setattr__(self, field.name, _checked(field, getattr(self, field.name)))

    @classmethod
    def names(cls) -> list[str]:
        return [field.name for field in dataclasses.fields(cls)]

    def changed(self) -> dict[str, Any]:
        """The options that are not at their defaults."""
        defaults = {field.name: field.default for field in dataclasses.fields(self)}
        values = {name: getattr(self, name) for name in defaults}
        return {name: value for name, value in values.items() if value != defaults[name]}

    @classmethod
    def pick(cls, values: Mapping[str, Any]) -> Self:
        """Takes its own options from `values`, and the defaults for the rest."""
        return cls(**{name: values[name] for name in cls.names() if name in values})


def option_group(name: str, options: Iterable[tuple[str, Any, Mapping[str, Any]]]) -> type[Options]:
    """A class from each option's name, default and metadata. The first of a name counts."""
    fields: dict[str, Any] = {}
    for each, default, metadata in options:
        field = dataclasses.field(default=default, metadata=metadata)
        fields.setdefault(each, (each, type(default), field))
    return dataclasses.make_dataclass(
        name, fields.values(), bases=(Options,), frozen=True, kw_only=True
    )


_LIMITS = {
    "at_least": lambda value, limit: value >= limit,
    "above": lambda value, limit: value > limit,
    "at_most": lambda value, limit: value <= limit,
    "below": lambda value, limit: value < limit,
}


def _checked(field: dataclasses.Field, given: Any) -> Any:
    """The given value with the field's type, if it is within the field's limits."""

    def refuse(requirement: str) -> InputError:
        return InputError(f"{field.name} must be {requirement}, not {given!r}")

    def single(value: Any, kind: type) -> Any:
        try:
            value = _convert(value, kind)
        except (TypeError, ValueError, KeyError, OverflowError):
            words = {bool: "true or false", int: "a whole number", float: "a finite number"}
            raise refuse(words[kind]) from None
        for name, holds in _LIMITS.items():
            if name in field.metadata and not holds(value, field.metadata[name]):
                raise refuse(f"{name.replace('_', ' ')} {field.metadata[name]}")
        if kind is int and value > LARGEST_INTEGER:
            raise refuse(f"at most {LARGEST_INTEGER}")
        if value not in field.metadata.get("choices", [value]):
            raise refuse("one of " + ", ".join(field.metadata["choices"]))
        return value

    if field.metadata.get("untyped"):
        return _literal(given)
    if not isinstance(field.default, tuple):
        return single(given, type(field.default))
    values = [given] if isinstance(given, str | numbers.Number) else given
    if field.default and not len(values):
        raise refuse("one value or more")
    kind = type(field.default[0]) if field.default else str
    return tuple(single(value, kind) for value in values)


def _literal(given: Any) -> Any:
    """Text as the Python value that it spells, if it spells a plain one.

    It is for another library's parameter, whose default does not tell what else it takes.
    """
    if isinstance(given, list | tuple):
        return tuple(map(_literal, given))
    try:
        value = ast.literal_eval(given.capitalize() if given in ("true", "false") else given)
    except (ValueError, SyntaxError):
        return given
    return value if is_plain(value) else given


def _convert(value: Any, kind: type) -> Any:
    if kind is bool:
        return {"true": True, "1": True, "false": False, "0": False}[str(value).lower()]
    if kind is str:
        return str(value)
    number = float(value)
    if not math.isfinite(number) or (kind is int and number % 1):
        raise ValueError(value)
    return kind(number)
