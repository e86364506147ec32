"""Anyone's model under our protocol."""

from itertools import pairwise
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from clearjax.core.errors import InputError
from clearjax.data.features.scaling import Scaling
from clearjax.data.stream import Phases
from clearjax.evaluation.protocol import block_edges, block_errors
from clearjax.evaluation.scores import Forecasts, score


class OnlineModel(Protocol):
    def partial_fit(self, x: Any, y: Any, /) -> Any: ...

    def predict(self, x: Any, /) -> Any: ...


def evaluate(
    model: OnlineModel,
    x: ArrayLike,
    y: ArrayLike,
    *,
    warmup: float = 1000,
    update: float = 10_000,
    evaluation: float = 1000,
    label_delay: int = 0,
    batch_size: int = 1,
    standardize: bool = False,
) -> dict[str, float]:
    """Takes `model` through the three phases and returns the measures of `results.csv`.

    The model gets the warm-up rows in one call and then `batch_size` rows at a time, as NumPy
    arrays. Rows that are not finite are skipped and counted in `skipped_rows`. With `standardize`
    it sees features and target scaled by the warm-up rows; errors stay in the target's units.
    """
    inputs, target = np.asarray(x, float), np.asarray(y, float)
    if inputs.ndim != 2 or target.ndim not in (1, 2) or len(inputs) != len(target):
        raise InputError(
            f"x needs a row for each y; their shapes are {inputs.shape}, {target.shape}"
        )
    columns = target.reshape(len(target), -1)
    usable = np.isfinite(inputs).all(axis=1) & np.isfinite(columns).all(axis=1)
    phases = Phases.fit((warmup, update, evaluation), int(usable.sum()), "x")
    if batch_size < 1 or not 0 <= label_delay < phases.update:
        raise InputError("batch_size must be positive, and label_delay within the update phase")
    inputs, columns = (part[usable][: phases.total] for part in (inputs, columns))

    labels, undo = columns, lambda values: values
    if standardize:
        scaling = Scaling.fit(inputs[: phases.warmup], columns[: phases.warmup])
        inputs, labels, undo = scaling.x.apply(inputs), scaling.y.apply(columns), scaling.y.undo
    labels = labels.reshape(-1, *target.shape[1:])

    def predict(rows: slice) -> np.ndarray:
        output = np.asarray(model.predict(inputs[rows].copy()), float)
        if output.size != columns[rows].size:
            raise InputError(f"predict gave shape {output.shape} for {len(inputs[rows])} rows")
        return undo(output.reshape(columns[rows].shape))

    def learn(rows: slice) -> None:
        model.partial_fit(inputs[rows].copy(), labels[rows].copy())

    learn(slice(phases.warmup))
    early = final = predict(slice(None))
    matrix, online = [block_errors(columns, early, phases)], np.full_like(columns, np.nan)
    edges = block_edges(phases)
    for first, last in pairwise(edges[1:-1]):
        for start in range(first, last, batch_size):
            stop = min(start + batch_size, last)
            ahead = slice(start + label_delay, min(stop + label_delay, phases.seen))
            if ahead.start < ahead.stop:
                online[ahead] = predict(ahead)
            learn(slice(start, stop))
        final = predict(slice(None))
        matrix.append(block_errors(columns, final, phases))

    forecasts = Forecasts(columns, early, final, online[phases.warmup : phases.seen])
    scores = score(forecasts, np.array(matrix), phases, label_delay=label_delay, updates=True)
    return scores | {"skipped_rows": int(np.sum(~usable))}
