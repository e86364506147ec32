"""The parts that a learner is made of. Each declares its settings as fields beside its code."""

import dataclasses
import inspect
import re
from collections.abc import Iterator, Mapping
from typing import Any, Self, TypeVar, cast

from flax import linen as nn
from flax import struct

from clearjax.core.options import is_plain, option

Value = TypeVar("Value")
Setting = tuple[str, Any, Mapping[str, Any]]  # its name, value and metadata

LARGEST_SIZE = 10**6  # of a setting that shapes an array, unless it says otherwise
_STATIC_TYPE = re.compile(r"([\w.]*\.)?(int|bool|str|Callable|Module|tuple\[int)\b")


class Component(struct.PyTreeNode):
    """An immutable pytree. Its floats are leaves, so one compilation serves all their values."""

    def __init_subclass__(cls, **options: Any) -> None:
        """A bare field is static unless it holds floats or arrays, so Python can branch on it."""
        for name, annotation in inspect.get_annotations(cls).items():
            kind = annotation.__name__ if inspect.isclass(annotation) else str(annotation)
            default = vars(cls).get(name, dataclasses.MISSING)
            if isinstance(default, dataclasses.Field) or "ClassVar" in kind:
                continue
            if _STATIC_TYPE.match(kind) or isinstance(default, str) or inspect.isfunction(default):
                setattr(cls, name, struct.field(pytree_node=False, default=default))
        super().__init_subclass__(**options)

    def _unread(self) -> tuple[str, ...]:
        """The settings, its own or its parts', that have no effect here or must not change."""
        return ()

    def _corrections(self) -> tuple[str, ...]:
        """What we have changed in its results. A user's method has these in its hash."""
        return ()

    def _settings(self) -> Iterator[Setting]:
        for name, value, metadata in _field_settings(self):
            if name not in self._unread():
                yield name, value, metadata

    def _configured(self, values: Mapping[str, object]) -> Self:
        read = {name: value for name, value in values.items() if name not in self._unread()}
        return self.replace(**_changes(self, read))


def setting(default: Value, meaning: str = "", *, static: bool = False, **limits: object) -> Value:
    """A field with help and limits. Any field that holds a number or text is a setting without it.

    Args:
        default: a number, truth value, text or tuple. It gives the setting its type.
        meaning: the flag's help.
        static: true for a number that shapes an array, so that each value compiles anew.
        **limits: any of `at_least`, `above`, `at_most`, `below` and `choices`.

    >>> class Decay(clearjax.Strategy):
    ...     rate: float = clearjax.setting(0.1, "The pull toward zero.", at_least=0)
    >>> Decay().rate
    0.1
    """
    traced = isinstance(default, int | float) and not static
    if static and isinstance(default, int) and not isinstance(default, bool):
        limits.setdefault("at_most", max(default, LARGEST_SIZE))
    return option(default, meaning, pytree_node=traced, **limits)


def derived(default: Value) -> Value:
    """A static field that the code fills in, and so no setting."""
    return struct.field(pytree_node=False, default=default, metadata={"derived": True})


def static(default: Value) -> Value:
    """A field for code, such as a function or a Flax module, whose own fields are settings."""
    return struct.field(pytree_node=False, default=default)


def settings_of(part: object) -> Iterator[Setting]:
    """Each setting of a component and of those inside it."""
    if type(part) is tuple:
        for each in part:
            yield from settings_of(each)
    elif isinstance(part, Component):
        yield from part._settings()
    elif isinstance(part, nn.Module):
        yield from _field_settings(part)


def configured(part: Value, values: Mapping[str, object]) -> Value:
    """A copy of the component, with those of `values` that name one of its settings."""
    if type(part) is tuple:
        return cast(Value, tuple(configured(each, values) for each in cast(tuple, part)))
    if isinstance(part, nn.Module):
        return part.clone(**_changes(part, values))
    if isinstance(part, Component):
        return part._configured(values)
    return part


def handed(part: Value, value: object) -> Value:
    """A copy in which `value` replaces each field of its class, in parts and Flax modules too."""
    if isinstance(part, type(value)):
        return cast(Value, value)
    if type(part) is tuple:
        return cast(Value, tuple(handed(each, value) for each in cast(tuple, part)))
    if not isinstance(part, Component | nn.Module):
        return part
    changes = {field.name: handed(old, value) for field, old in _fields(part)}
    return cast(
        Value, part.clone(**changes) if isinstance(part, nn.Module) else part.replace(**changes)
    )


def _fields(part: Any) -> Iterator[tuple[dataclasses.Field, Any]]:
    """Each field that is a setting or may hold some, with its value."""
    for field in dataclasses.fields(part):
        flax_own = isinstance(part, nn.Module) and field.name in ("parent", "name")
        if not (flax_own or field.metadata.get("derived")):
            yield field, getattr(part, field.name)


def _is_setting(field: dataclasses.Field, value: object) -> bool:
    return "meaning" in field.metadata or (is_plain(value) and value not in (None, ()))


def _field_settings(part: Any) -> Iterator[Setting]:
    for field, value in _fields(part):
        if _is_setting(field, value):
            is_float = field.type in (float, "float") or type(field.default) is float
            yield field.name, float(value) if is_float else value, field.metadata
        else:
            yield from settings_of(value)


def _changes(part: Any, values: Mapping[str, object]) -> dict[str, Any]:
    """The new value of each field."""
    changes = {}
    for field, old in _fields(part):
        if _is_setting(field, old):
            changes[field.name] = values.get(field.name, old)
        else:
            changes[field.name] = configured(old, values)
    return changes
