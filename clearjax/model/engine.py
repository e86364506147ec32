"""Any method of the registry, as a forecast model needs it: examples in, quantiles out."""

from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from clearjax.core.quantiles import through_interval
from clearjax.core.rows import make_rows
from clearjax.learners.base import BOUNDS, PREDICTOR, QUANTILES
from clearjax.methods import Spec
from clearjax.model.schedule import MOST_ROWS
from clearjax.runtime.deployed import Deployed

# Fixed, so that all models of a width share their programs.
WARMUP_EXAMPLES, BLOCK = 512, 128


class Engine(Protocol):
    def learned(self, x: np.ndarray, y: np.ndarray, rows: int) -> "Engine":
        """After a period's examples, which come from so many distinct rows."""

    def quantiles(self, x: np.ndarray) -> np.ndarray: ...


class MethodEngine(NamedTuple):
    spec: Spec
    features: int
    deployed: Deployed
    pace: dict[str, Any] | None = None

    @classmethod
    def start(cls, spec: Spec, seed: int, x: np.ndarray, y: np.ndarray) -> Self:
        first = make_rows(x[:WARMUP_EXAMPLES], y[:WARMUP_EXAMPLES, None], size=WARMUP_EXAMPLES)
        engine = cls(spec, x.shape[1], Deployed.start(spec.build(x.shape[1], 1), seed, first))
        x, y = x[WARMUP_EXAMPLES:], y[WARMUP_EXAMPLES:]
        return engine.learned(x, y, len(y)) if len(y) else engine

    def learned(self, x: np.ndarray, y: np.ndarray, rows: int) -> Self:
        deployed, pace = self.deployed, self._pace(len(y), rows)
        if pace != self.pace:
            deployed = deployed.with_settings(pace)
        return self._replace(deployed=deployed.learn(make_rows(x, y[:, None]), BLOCK)[0], pace=pace)

    def quantiles(self, x: np.ndarray) -> np.ndarray:
        outputs = self.deployed.predict(x)
        if QUANTILES in outputs:
            return outputs[QUANTILES]
        bounds = np.hstack([outputs[name] for name in BOUNDS])
        return through_interval(outputs[PREDICTOR][:, 0], bounds, self.spec.settings["coverage"])

    def _pace(self, examples: int, rows: int) -> dict[str, Any]:
        """`forecaster` updates as each period ends. Its steps are set for 24 rows."""
        if self.spec.learner != "forecaster" or self.spec.code:
            return {}
        steps = self.spec.settings["update_steps"] * (min(rows, MOST_ROWS) / 24) ** 0.5
        return {"update_every": min(examples, 2 * MOST_ROWS), "update_steps": int(np.ceil(steps))}
