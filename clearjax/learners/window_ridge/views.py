"""What the regressions read of a window: as it is, and less each channel's usual cycle."""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array

from clearjax.core.rows import select
from clearjax.core.window import Window

HARMONICS, LAST_CHANGES = 3, 3
MOST_PEERS = 32  # channels that read each other; of more, each reads only their mean
LEAST_SPREAD = 0.05  # in scaled units, as is the next
WILD = 20  # a distance that only a marker or a break has


class Profile(NamedTuple):
    """Each channel's usual distance from its level at each step of the cycle."""

    usual: Array  # (cycle, channels)
    latest: Array  # the values of the last cycle
    counts: Array  # (cycle,)

    @classmethod
    def empty(cls, window: Window) -> Self:
        blank = jnp.zeros((max(window.cycle, 1), window.channels), jnp.float32)
        return cls(blank, blank, blank[:, 0])

    def after(self, window: Window, x: Array, half_life: float) -> "Profile":
        """With the last step of each of these windows. The half-life is in cycles."""

        def step(now: Profile, row: tuple[Array, Array]) -> tuple[Profile, None]:
            slot, values = row
            here = jnp.arange(len(now.counts)) == slot
            latest = select(here, jnp.broadcast_to(values, now.latest.shape), now.latest)
            counts = now.counts + here
            cycles = counts[slot] - 1  # the first one only fills `latest`
            rate = jnp.where(cycles > 0, jnp.maximum(1 / cycles, 1 - 0.5 ** (1 / half_life)), 0)
            distance = jnp.clip(values - latest.mean(axis=0), -WILD, WILD)
            moved = now.usual + rate * (distance - now.usual)
            return Profile(select(here, moved, now.usual), latest, counts), None

        slots = _slots(window, x)[:, window.lookback - 1]
        return jax.lax.scan(step, self, (slots, window.past(x)[:, -1]))[0]


class View(NamedTuple):
    """Regression problems, one for each target. A forecast is `base` plus what is regressed."""

    own: Array  # (targets, rows, columns) that mean the same for each target
    peers: Array  # (rows, columns) from all channels
    base: Array  # (targets, rows, horizon)
    spread: Array  # (targets, rows, 1)

    @property
    def columns(self) -> Array:
        peers = jnp.broadcast_to(self.peers, (len(self.own), *self.peers.shape))
        return jnp.concatenate([self.own, peers], axis=2)


def views(window: Window, x: Array, profile: Profile) -> dict[str, View]:
    past, slots = _tamed(window.past(x)), _slots(window, x)
    flat = jnp.zeros((len(x), window.horizon, window.channels), jnp.float32)
    found = {"plain": _view(window, x, past, flat)}
    if window.cycle:
        usual = profile.usual[slots]
        before, ahead = jnp.split(usual, [window.lookback], axis=1)
        found["less_cycle"] = _view(window, x, past - before, ahead)
    return found


def _view(window: Window, x: Array, past: Array, expected: Array) -> View:
    """From steps, and what the horizon is expected to add to the last one; channels last."""
    past, expected = past.transpose(2, 0, 1), expected.transpose(2, 0, 1)
    last = past[..., -1:]
    spread = past.std(axis=2, keepdims=True) + LEAST_SPREAD
    changes = jnp.diff(past, axis=2, prepend=past[..., :1])
    # A large change may persist otherwise than a small one.
    typical = jnp.abs(changes).mean(axis=2, keepdims=True) + 0.01
    softened = typical * jnp.tanh(changes[..., -LAST_CHANGES:] / (2 * typical))
    own = jnp.concatenate([past[..., :-1] - last, softened, spread * _waves(window, x)], axis=2)

    peers = jnp.concatenate([changes[..., -2:], past.mean(axis=2, keepdims=True) - last], axis=2)
    if window.channels > MOST_PEERS:
        peers = peers.mean(axis=0, keepdims=True)
    targets = jnp.array(window.targets)
    peers = peers.transpose(1, 0, 2).reshape(len(x), -1)
    return View(own[targets], peers, (last + expected)[targets], spread[targets])


def _waves(window: Window, x: Array) -> Array:
    """An intercept, and harmonics of the cycle."""
    columns = [jnp.ones((len(x), 1), jnp.float32)]
    if window.cycle:
        angles = 2 * jnp.pi * window.calendar_of(x)[:, :1] * jnp.arange(1, HARMONICS + 1)
        columns += [jnp.sin(angles), jnp.cos(angles)]
    return jnp.hstack(columns)


def _slots(window: Window, x: Array) -> Array:
    """The place in the cycle of each step, (rows, lookback + horizon)."""
    steps = jnp.arange(-window.lookback, window.horizon)
    if not window.cycle:
        return jnp.zeros((len(x), len(steps)), jnp.int32)
    first = jnp.round(window.calendar_of(x)[:, :1] * window.cycle).astype(jnp.int32)
    return (first + steps) % window.cycle


def _tamed(past: Array) -> Array:
    """With no step far from the last. That one stays, since a jump may be real."""
    return jnp.clip(past, past[:, -1:] - WILD, past[:, -1:] + WILD)
