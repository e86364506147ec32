"""A plain model after its warm-up: from frames to its learner and back."""

from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from clearjax.core.quantiles import at_levels, central, probits, through_interval
from clearjax.core.rows import Rows, concatenate_on_host, make_rows
from clearjax.features.columns import Frame
from clearjax.features.pipeline import Pipeline
from clearjax.features.scaling import Scale, Scaling
from clearjax.features.sites import Sites
from clearjax.learners.base import BOUNDS, PREDICTOR, QUANTILES
from clearjax.methods import Spec
from clearjax.model.journal import DONORS, KEPT, Journal
from clearjax.model.options import Recipe
from clearjax.runtime.deployed import Deployed

OUTPUTS = ("prediction", *BOUNDS)
FOLDS = 3


class Fitted(NamedTuple):
    pipeline: Pipeline
    scaling: Scaling
    group: str
    sites: Sites
    learner: Deployed
    journal: Journal
    anchor: Deployed | None = None  # the learner from before the journal's rows that have keys

    @classmethod
    def start(
        cls,
        spec: Spec,
        recipe: Recipe,
        pipeline: Pipeline,
        group: str,
        frame: pd.DataFrame,
        y: np.ndarray,
    ) -> Self:
        pipeline.encode(frame[:0])  # which refuses a model without features
        sites, own = Sites.of(), Scale.identity(len(y))
        if group:
            sites, numbers = sites.numbered(frame[group])
            own = (sites := sites.having_seen(numbers, y)[0]).scale(numbers)
        y_scale = Scale.fit(relative := ((y - own.centre) / own.spread)[:, None])
        pipeline, x = pipeline.learning(frame, scaled := y_scale.apply(relative)[:, 0])
        scaling = Scaling(Scale.fit(x, growing=True), y_scale)
        journal = Journal(scaling.x.apply(x), scaled, y, own.spread, np.empty((len(y), 0)))
        learner = Deployed.start(
            spec.build(x.shape[1], 1), recipe.seed, _rows(journal, recipe.warmup)
        )
        return cls(pipeline, scaling, group, sites, learner, journal.only(slice(-KEPT, None)))

    def learned(
        self, frame: pd.DataFrame, y: np.ndarray, keys: np.ndarray
    ) -> tuple[Self, np.ndarray]:
        """Also each row's `OUTPUTS` from just before; NaN if it lacked an input."""
        sites, own = self.sites, Scale.identity(len(y))
        if self.group:
            sites, numbers = sites.numbered(frame[self.group])
            sites, own = sites.having_seen(numbers, y)
        scaled = self.scaling.y.apply(((y - own.centre) / own.spread)[:, None])[:, 0]
        pipeline, x = self.pipeline.learning(frame, scaled)
        scale, x = self.scaling.x.learning(x)
        new = Journal(x, scaled, y, own.spread * self.scaling.y.spread, keys)
        journal = self.journal.then(new).completed(first := len(self.journal.y))
        learner, anchor, traces = self.learner, self.anchor or self.learner, []
        if (leaving := len(journal.y) - KEPT) > first:
            learner, trace = learner.learn(_rows(journal.only(slice(first, leaving))))
            anchor, first, traces = learner, leaving, [trace]
        elif keys.size and (old := journal.only(slice(max(0, leaving))).keyed()).y.size:
            anchor = anchor.learn(_rows(old))[0]
        learner, trace = learner.learn(_rows(journal.only(slice(first, None))))
        trace = concatenate_on_host([*traces, trace])
        if not keys.size:  # nothing from before rows without a time can be learned again
            journal = journal._replace(keys=journal.keys[:, :0])
        before = own.undo(self.scaling.y.undo(np.hstack([trace[name] for name in OUTPUTS])).T).T
        before[np.isnan(x).any(axis=1)] = np.nan
        scaling, journal = self.scaling._replace(x=scale), journal.only(slice(-KEPT, None))
        return type(self)(
            pipeline, scaling, self.group, sites, learner, journal, anchor if keys.size else None
        ), before

    def corrected(self, places: np.ndarray, y: np.ndarray) -> Self:
        """As if these rows of the journal had come with these targets."""
        assert self.anchor
        journal = self.journal._replace(y=self.journal.y.copy(), target=self.journal.target.copy())
        journal.y[places] += (y - journal.target[places]) / journal.unit[places]
        journal.target[places] = y
        learner = self.anchor.learn(_rows(journal.keyed()))[0]
        return self._replace(journal=journal, learner=learner)

    def predict(
        self, frame: Frame, coverage: float, levels: tuple[float, ...] = (), margin: float = 0
    ) -> np.ndarray:
        """A column for each of `OUTPUTS`, then each level. Intervals reach `margin` at least."""
        x = self.scaling.x.apply(self.pipeline.encode(frame))
        if not len(x):
            return np.empty((0, len(OUTPUTS) + len(levels)))
        values, shape = self._outputs(np.nan_to_num(x))
        if (lacking := np.isnan(x).any(axis=1)).any():
            guesses = self.journal.guesses(x[lacking]).reshape(-1, x.shape[1])
            each = self._outputs(guesses)[0].reshape(-1, DONORS, len(OUTPUTS))
            mean, doubt = each[..., :1].mean(axis=1), each[..., :1].std(axis=1, ddof=1)
            # The variances of the learner's error and of the guesses add up.
            sides = np.hypot(each[..., 1:].mean(axis=1) - mean, doubt * probits(central(coverage)))
            values[lacking], shape = np.hstack([mean, mean + sides * [-1, 1]]), None
        if margin:
            values[:, 1:] = values[:, :1] + np.maximum(
                np.abs(values[:, 1:] - values[:, :1]), margin
            ) * [-1, 1]
        if levels:
            quantiles = through_interval(values[:, 0], values[:, 1:], coverage, shape)
            values = np.hstack([values, at_levels(quantiles, levels)])
        values = self.scaling.y.undo(values)
        if not self.group:
            return values
        sites, numbers = self.sites.numbered(frame[self.group])
        return sites.scale(numbers).undo(values.T).T

    def held_out_margin(self, recipe: Recipe, coverage: float) -> float:
        """By cross-validation, for a fit on so few rows that its own errors flatter it."""
        rows, count = _rows(self.journal, recipe.warmup), len(self.journal.y)
        fold, errors = np.arange(recipe.warmup) % FOLDS, []
        for held in range(FOLDS * (count >= FOLDS)):
            others = rows._replace(mask=rows.mask & (fold != held))
            learner = Deployed.start(self.learner.group.learners[0], recipe.seed, others)
            x, y, *_ = self.journal.only(fold[:count] == held)
            errors += np.abs(learner.predict(x)[PREDICTOR][:, 0] - y).tolist()
        return np.quantile(errors or [3], min(1, coverage * (1 + 1 / count)), method="higher")

    def _outputs(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        outputs = self.learner.predict(x)
        return np.hstack([outputs[name] for name in (PREDICTOR, *BOUNDS)]), outputs.get(QUANTILES)


def _rows(journal: Journal, size: int | None = None) -> Rows:
    return make_rows(journal.x, journal.y[:, None], size=size)
