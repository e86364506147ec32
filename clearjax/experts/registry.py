"""The built-in experts that need no method's learner, and those that a new model gets."""

from clearjax.core.errors import InputError
from clearjax.experts.base import Expert
from clearjax.experts.climatology import Climatology
from clearjax.experts.ets import Ets
from clearjax.experts.rules import RULES
from clearjax.experts.window_ridge.expert import RidgeExpert

# Beside the networks, in the panel of a new forecast model. Each takes part if it suits the step.
DEFAULT_EXPERTS: tuple[type[Expert], ...] = (*RULES, Climatology, Ets, RidgeExpert)
# Earlier revisions stay here, for the models that have them.
_ALL = (*DEFAULT_EXPERTS,)

LATEST_EXPERTS = {expert.name: expert for expert in DEFAULT_EXPERTS}


def expert_class(name: str, revision: int) -> type[Expert]:
    for expert in _ALL:
        if (expert.name, expert.revision) == (name, revision):
            return expert
    raise InputError(f"this model has revision {revision} of the expert {name!r}; upgrade clearjax")
