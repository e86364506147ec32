"""The protocols by name. Each is imported when it is first needed."""

import functools
import pkgutil

from clearjax.core.errors import InputError
from clearjax.protocols.base import Protocol

PROTOCOLS = {
    "phases": "clearjax.protocols.phases.protocol:ThreePhases",
    "tasks": "clearjax.protocols.tasks.protocol:Tasks",
    "prequential": "clearjax.protocols.prequential.protocol:Prequential",
    "backtest": "clearjax.protocols.backtest.protocol:Backtesting",
}
DEFAULT_PROTOCOL = "phases"


def protocol_named(name: str) -> type[Protocol]:
    if name not in PROTOCOLS:
        raise InputError(f"unknown protocol {name!r}; choose from {', '.join(PROTOCOLS)}")
    return _imported(PROTOCOLS[name])


_imported = functools.cache(pkgutil.resolve_name)  # it is asked for at each row of results
