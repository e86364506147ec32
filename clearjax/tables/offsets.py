"""The time zones that stamps with an offset from UTC may come from."""

from collections.abc import Sequence

import numpy as np

from clearjax.core.errors import InputError
from clearjax.tables import zones

# One for each way in which clocks change or lately did; of those that agree, the likelier is first.
CHANGING_ZONES = (
    *("Europe/Berlin", "Europe/London", "Europe/Athens", "Atlantic/Azores"),
    *("America/New_York", "America/Chicago", "America/Denver", "America/Los_Angeles"),
    *("America/Anchorage", "America/Adak", "America/Halifax", "America/St_Johns"),
    *("Australia/Sydney", "Australia/Adelaide", "Australia/Lord_Howe", "Pacific/Norfolk"),
    *("Pacific/Auckland", "Pacific/Chatham", "America/Santiago", "Pacific/Easter"),
    *("America/Havana", "America/Nuuk", "America/Miquelon", "Europe/Chisinau"),
    *(
        "Asia/Jerusalem",
        "Asia/Beirut",
        "Asia/Gaza",
        "Africa/Cairo",
    ),
    *("America/Sao_Paulo", "America/Asuncion", "America/Mexico_City", "America/Mazatlan"),
    *("Europe/Istanbul", "Europe/Moscow", "Asia/Tehran", "Asia/Amman", "Pacific/Fiji"),
)
SAMPLED = 2000  # stamps that a zone is tried on, beside those at a change of offset


def fitting_zones(
    instants: np.ndarray, offsets: np.ndarray, named: str, earlier: Sequence[str] | None
) -> tuple[str, ...]:
    """The zones that have these offsets at these instants, the likeliest first; "" is UTC.

    `named` is the zone that the times carry, if any. `earlier` are those that earlier files left.
    """
    changes = np.flatnonzero(np.diff(offsets))[:SAMPLED]
    spread = np.linspace(0, len(offsets) - 1, min(SAMPLED, len(offsets))).astype(int)
    rows = np.concatenate([changes, changes + 1, spread])
    instants, offsets = instants[rows], offsets[rows]

    def fits(name: str) -> bool:
        try:
            # A stamp that ends its period may have the offset that held until then.
            at, before = zones.exact_offsets(np.append(instants, instants - 1), name).reshape(2, -1)
        except InputError:  # this machine does not know the zone
            return False
        return bool(((at == offsets) | (before == offsets)).all())

    candidates = (fixed_zone(offsets[0]), *CHANGING_ZONES) if earlier is None else earlier
    fitting = tuple(filter(fits, candidates))
    # Times that were merely converted to another zone do not move a calendar that is settled.
    is_open = earlier is None or (fitting and len(earlier) > 1)
    return (named,) if named and is_open and fits(named) else fitting


def fixed_zone(offset: float) -> str:
    return zones.offset_name(offset) if offset else ""
