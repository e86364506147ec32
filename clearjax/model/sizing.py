"""The networks' memory for a new model's job, where the user has not given it."""

from collections.abc import Iterable
from dataclasses import replace

from clearjax.core.rows import rounded_width
from clearjax.experts.learners import period_rows, workload
from clearjax.features.layout import Layout
from clearjax.features.pipeline import Pipeline
from clearjax.learners.forecaster.learner import QuantileNetworks
from clearjax.methods import Spec
from clearjax.model.members import is_networks
from clearjax.model.setup import Setup
from clearjax.tables.zones import DAY

SIZED = ("memory_rows", "latest_rows")
DEFAULTS = QuantileNetworks()  # they suit one site of hourly rows
LATEST_ROWS = 4000  # for each site of hourly rows among several: the examples of 125 days
# The numbers in a reservoir or a ring. A period copies both, since the fit before it stays whole.
MOST_CELLS = 7_680_000
SITE_CELLS = 768_000  # those of a single site, for the sake of its file


def left_open(settings: Iterable[str], entries: Iterable[str]) -> tuple[str, ...]:
    """The `SIZED` settings that are neither given by name nor in an entry of `--set`."""
    given = {*settings, *(entry.partition("=")[0].rpartition(":")[2] for entry in entries)}
    return tuple(name for name in SIZED if name not in given)


def sized(setup: Setup, pipeline: Pipeline) -> Setup:
    """With the settings that were left open, for the sites and the step of its warm-up."""
    values = suited(pipeline.layout, len(pipeline.features))
    chosen = {name: values[name] for name in setup.left_open}

    def changed(spec: Spec) -> Spec:
        return spec.changed(chosen) if chosen and is_networks(spec) else spec

    return replace(setup, spec=changed(setup.spec), experts=tuple(map(changed, setup.experts)))


def suited(layout: Layout, features: int) -> dict[str, int]:
    """The values of the `SIZED` settings."""
    days = max(1, layout.clock.step / DAY)  # in a period
    load = workload(period_rows(layout) / days)
    if layout.sites > 1 and load > 1:
        memory, latest = DEFAULTS.memory_rows * load, LATEST_ROWS * load
        most = MOST_CELLS // rounded_width(features)
    else:
        memory, latest = DEFAULTS.memory_rows, DEFAULTS.latest_rows
        most = SITE_CELLS // features
    most = max(1000, most - most % 1000)  # round, so that few shapes are compiled
    return {"memory_rows": min(memory, most), "latest_rows": min(latest, most)}
