"""The parts that a learner is made of. Each declares its settings as fields beside its code."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any, TypeVar, cast

from flax import struct

from clearjax.core.options import option

Value = TypeVar("Value")


class Component(struct.PyTreeNode):
    """An immutable pytree. Its numbers are leaves, so one compilation serves all their values."""


def setting(default: Value, meaning: str = "", *, static: bool = False, **limits: object) -> Value:
    """A field that flags, grids and `clearjax.Settings` can set.

    Args:
        default: a number, truth value, text or tuple. It gives the setting its type.
        meaning: the flag's help.
        static: true for a number that shapes an array, so that each value compiles anew.
        **limits: any of `at_least`, `above`, `at_most`, `below` and `choices`.
    """
    traced = isinstance(default, int | float) and not static
    return option(default, meaning, pytree_node=traced, **limits)


def derived(default: Value) -> Value:
    """A static field that the code fills in, and so no setting."""
    return struct.field(pytree_node=False, default=default, metadata={"derived": True})


def settings_of(part: object) -> Iterator[tuple[str, Any, Mapping[str, Any]]]:
    """The name, value and metadata of each setting of a component and of those inside it."""
    if isinstance(part, tuple):
        for each in part:
            yield from settings_of(each)
    for field in dataclasses.fields(part) if isinstance(part, Component) else ():
        value = getattr(part, field.name)
        if "meaning" in field.metadata:
            yield field.name, value, field.metadata
        else:
            yield from settings_of(value)


def configured(part: Value, values: Mapping[str, object]) -> Value:
    """A copy of the component, with those of `values` that name one of its settings."""
    if isinstance(part, tuple) and type(part) is tuple:
        return cast(Value, tuple(configured(each, values) for each in part))
    if not isinstance(part, Component):
        return part
    changes = {
        field.name: values.get(field.name, old)
        if "meaning" in field.metadata
        else configured(old, values)
        for field in dataclasses.fields(part)
        for old in [getattr(part, field.name)]
    }
    return part.replace(**changes)
