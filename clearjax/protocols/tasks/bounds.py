"""The bounds: a method's model trained on all tasks at once, or afresh on each.

A bound is an alias of its method, so it has that method's settings, revision and code.
"""

from collections.abc import Collection
from typing import NamedTuple

from clearjax.methods import METHODS

JOINT, INDEPENDENT = "joint", "independent"
NETWORKS = "a"  # CLeaR's networks, as every gated method warms them up


class Bound(NamedTuple):
    """A kind of bound and the method whose model it trains. Any other method has no kind."""

    kind: str
    method: str


def bound_of(name: str) -> Bound:
    """From `joint`, `independent`, or either with `_METHOD`. A plug-in's own name comes first."""
    kind, _, method = name.partition("_")
    if name in METHODS or kind not in (JOINT, INDEPENDENT):
        return Bound("", name)
    return Bound(kind, method or NETWORKS)


def of_our_networks(settings: Collection[str]) -> bool:
    """Whether a method with these settings has the model that the plain bounds train."""
    return "encoder_widths" in settings and "predictor_widths" in settings
