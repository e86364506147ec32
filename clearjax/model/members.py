"""Who is on a forecast model's panel: from the names that a user gives to the experts."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from clearjax.core.errors import InputError
from clearjax.experts.base import Assignment, Expert
from clearjax.experts.learners import Enlisted, LearnerExpert
from clearjax.experts.panel import Panel
from clearjax.experts.pretrained import PRETRAINED, Pretrained
from clearjax.experts.registry import LATEST_EXPERTS, expert_class
from clearjax.features.clock import Span
from clearjax.features.pipeline import Pipeline
from clearjax.methods import Spec
from clearjax.model.setup import Setup, is_expert, specify_member

FORECASTER, NETWORKS = "forecaster", "networks"  # the whole panel, and its first expert
DEFAULT, NONE = "default", "none"


def further_experts(
    spec: Spec, named: tuple[str, ...], settings: Mapping[str, Any]
) -> tuple[Spec, ...]:
    """Those beside a method's own, as `--experts` names them."""
    if not named and spec.learner == FORECASTER and not spec.code:
        named = (DEFAULT,)
    specs: dict[str, Spec] = {}
    for name in named:
        if name == DEFAULT:
            specs |= {each: Spec(each, x.revision, {}) for each, x in LATEST_EXPERTS.items()}
        elif name != NONE:
            specs[name] = specify_member(name, settings)
            if not is_expert(specs[name]):
                specs[name].require_stream(name)
    return tuple(each for each in specs.values() if _name_of(each) != _name_of(spec))


def new_panel(
    setup: Setup, pipeline: Pipeline, assignment: Assignment, path: Path = Path()
) -> Panel:
    """Before it has learned or been restored. `path` names its file in messages."""
    clock, experts = assignment.layout.clock, dict[str, Expert]()
    for spec in (setup.spec, *setup.experts):
        rival = setup.rival if spec is setup.spec else None
        if rival or not is_expert(spec):
            learner = rival or spec.build(len(pipeline.features), 1)
            paced = is_networks(spec) and not rival
            restore = partial(setup.restored_state, spec, len(pipeline.features), path)
            steps = spec.settings["update_steps"] if paced else None
            enlisted = Enlisted(learner, setup.seed, spec.settings["coverage"], steps, restore)
            experts[_name_of(spec)] = LearnerExpert(assignment, pipeline, enlisted)
            continue
        kind = expert_class(spec.learner, spec.revision)
        if kind.suits(clock):
            experts[spec.learner] = kind(assignment)
        elif spec is setup.spec:
            raise InputError(f"{spec.learner} does not suit rows with a step of {Span(clock.step)}")
    panel, source = Panel.of(experts), setup.options.pretrained
    return panel.with_last(PRETRAINED, Pretrained(assignment, source)) if source else panel


def is_networks(spec: Spec) -> bool:
    return spec.learner in (FORECASTER, NETWORKS) and not spec.code


def _name_of(spec: Spec) -> str:
    return NETWORKS if spec.learner == FORECASTER and not spec.code else spec.learner
