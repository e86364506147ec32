"""Warnings for options that were given and cannot act. Such an option is never refused."""

from collections.abc import Iterable, Mapping
from typing import Any

from clearjax.core.notices import UnusedOptionWarning


def unused_option(name: str, reason: str) -> UnusedOptionWarning:
    """`reason` ends the sentence "--name has no effect", as in "without --drift"."""
    return UnusedOptionWarning(f"--{name} has no effect {reason}")


def unused_settings(given: Iterable[str], specs: Mapping[str, Any]) -> list[UnusedOptionWarning]:
    """A warning for each of the `given` method settings that none of these methods reads.

    `given` are names of `Settings`, and `specs` has a `methods.Spec` for each method by the name
    that the user knows. Pass each warning to `notify`.
    """
    read = {name for spec in specs.values() for name in spec.settings}
    return [unused_option(name, f"on {', '.join(specs)}") for name in given if name not in read]
