"""The shape of rows that are windows of a series with several channels."""

from typing import NamedTuple

import chex

from clearjax.core.rows import Numbers


class Window(NamedTuple):
    """The shape of a study's windows, which turns their flat rows into steps and channels.

    A row's `x` is its steps, each with all channels, and then its calendar. Its `y` is the steps
    of the horizon, each with all targets. A Linen module gets the study's through a field
    `window: clearjax.Window = clearjax.Window()`.

    >>> clearjax.Window(lookback=2, channels=3).past(np.arange(6)[None]).tolist()
    [[[0, 1, 2], [3, 4, 5]]]
    """

    lookback: int = 1
    horizon: int = 1
    channels: int = 1
    targets: tuple[int, ...] = (0,)  # their places among the channels
    # Columns of the calendar at the horizon's first step. The first is its place in the cycle,
    # from 0 to below 1.
    calendar: int = 0
    cycle: int = 0  # the steps of a day or, for longer steps, a week or a year; 0 if there is none

    @property
    def features(self) -> int:
        return self.lookback * self.channels + self.calendar

    @property
    def outputs(self) -> int:
        return self.horizon * len(self.targets)

    def past(self, x: Numbers) -> Numbers:
        """(rows, lookback, channels)."""
        chex.assert_shape(x, (None, self.features))
        return x[:, : self.lookback * self.channels].reshape(len(x), self.lookback, self.channels)

    def past_targets(self, x: Numbers) -> Numbers:
        """(rows, lookback, targets)."""
        return self.past(x)[:, :, list(self.targets)]

    def calendar_of(self, x: Numbers) -> Numbers:
        """(rows, calendar)."""
        return x[:, self.lookback * self.channels :]

    def future(self, y: Numbers) -> Numbers:
        """(rows, horizon, targets)."""
        return y.reshape(len(y), self.horizon, len(self.targets))
