"""Our methods beside River and Avalanche: rows a second, accuracy, and recovery from drift."""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any

import numpy as np

from clearjax.api.evaluation import evaluate
from clearjax.core.text import number
from clearjax.data.stream import Source, Stream
from clearjax.methods import specify
from clearjax.metrics import recovery_time
from clearjax.protocols.phases.checkpoints import PREDICTIONS, TRACE
from clearjax.protocols.phases.feed import Feed
from clearjax.runtime import devices
from clearjax.runtime.group import Group
from clearjax.runtime.loop import follow
from clearjax.storage import checkpoint
from clearjax.study.summary import group_by
from clearjax.study.unit_files import folder_name
from experiments._benchmark.context import Context, best_seconds, peer
from experiments._benchmark.measured_run import Measured
from experiments._cli import backend

MEASURES = ("prediction_error", "fitting_error", "forgetting_ratio", "prequential_error")
RECOVERY_WINDOW = 500


def throughput(context: Context) -> None:
    """One seed of each method learning the seen rows, warm, held to one core where possible"""
    feed = Feed.of(context.sources[0].stream(0))
    seen = feed.stream.phases.seen
    # A new process, so that JAX sizes its thread pool for the one core.
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn, initializer=_hold_to_one_core) as pool:
        seconds = pool.submit(
            _learning_times, feed, context.study.settings, context.methods
        ).result()
    lines = [[name, f"{taken:.2f}", f"{seen / taken:,.0f}"] for name, taken in seconds.items()]
    context.show([["", "seconds", "rows a second"], *lines])
    for name, taken in seconds.items():
        if "AMF" in name and "recommended" in seconds:
            context.state(f"recommended over {name}", taken / seconds["recommended"], "×")


def accuracy(context: Context) -> None:
    """Accuracy under one protocol: one seed, mean over the streams"""
    ours = context.run("--methods=c,recommended,trees", "--seeds=1").rows
    rows = [row for row in ours if row["head"] == "predictor"]
    river = peer("river_models")
    names = list(river.MODELS) if river else []
    if peer("avalanche_ewc"):
        names.append("online EWC")
    jobs = [(name, source.stream(0)) for name in names for source in context.sources]
    with ProcessPoolExecutor(devices.cores(), multiprocessing.get_context("spawn")) as pool:
        rows += pool.map(_evaluate_peer, jobs)
    lines = [
        [
            method,
            *(number(np.mean([r[m] for r in same])) if m in same[0] else "n/a" for m in MEASURES),
        ]
        for (method,), same in group_by(rows, "method").items()
    ]
    context.show([["", *MEASURES], *lines])


def recovery(context: Context) -> None:
    """Rows after a 30% step derating until the error is within 20% of the undisturbed run's"""
    run = partial(context.run, "--methods=c,recommended", "--seeds=3")
    calm, derated = run(), run("--drift=step")
    lines = [["stream", "method", "rows", "rows, allowing for the smaller target"]]
    for source in context.sources:
        for method in ("c", "recommended"):
            before, after = (_errors_after_drift(r, source, method) for r in (calm, derated))
            # Derating shrinks the noise too, by 0.7² in the squared error.
            rows = (rows_to_recover(after, scale * before) for scale in (1, 0.7**2))
            lines.append([source.name, method, *("never" if n is None else f"{n:,}" for n in rows)])
    context.show(lines)


def rows_to_recover(errors: np.ndarray, undisturbed: np.ndarray) -> int | None:
    """The start of the first window whose mean error is within the margin."""
    rows = int(recovery_time(errors, undisturbed, min(RECOVERY_WINDOW, len(errors))))
    return rows if rows < len(errors) else None


def _errors_after_drift(run: Measured, source: Source, method: str) -> np.ndarray:
    errors, warmup = [], source.stream(0).phases.warmup
    for unit in (run.folder / folder_name(source.name) / method).iterdir():
        online = checkpoint.load(unit / TRACE).arrays["prediction"]
        target = checkpoint.load(unit / PREDICTIONS).arrays["target"][warmup:][: len(online)]
        errors.append(np.square(online - target)[len(online) // 2 :, 0])
    return np.mean(errors, axis=0)


def _hold_to_one_core() -> None:
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])


def _learning_times(feed: Feed, settings: Any, methods: tuple[str, ...]) -> dict[str, float]:
    backend.configure()
    seconds, seen = {}, feed.stream.phases.seen
    for method in methods:
        learner = specify(method, settings).build(feed.x.shape[1], 1)
        repeats = 5 if method == "recommended" else 1  # the others take seconds
        seconds[method] = best_seconds(partial(_learn, learner, feed), repeats)
    if module := peer("river_models"):
        build, x, y = module.MODELS["AMFRegressor"], feed.x[:seen], feed.y[:seen, 0]
        seconds["AMFRegressor, learning only"] = best_seconds(
            lambda: module.learn(build(), x, y, predicting=False)
        )
        # Our learners always predict a row before they learn it.
        seconds["AMFRegressor, predicting too"] = best_seconds(
            lambda: module.learn(build(), x, y, predicting=True)
        )
    return seconds


def _learn(learner: Any, feed: Feed) -> Any:
    group = Group.of([learner])
    state = group.warm_up([0], [feed.first_rows(learner)])
    if learner.updates:
        for later, _ in follow(group, state, [feed.update_rows()]):
            state = later
    return state


def _evaluate_peer(job: tuple[str, Stream]) -> dict[str, Any]:
    name, stream = job
    if name == "online EWC":
        widths = [stream.x.shape[1], 64, 32, 1]
        name, model = f"Avalanche {name}", peer("avalanche_ewc").AvalancheEWC(widths, 5, strength=1)
    else:
        name, model = f"River {name}", peer("river_models").MODELS[name]()
    options = stream.phases._asdict() | {"standardize": not stream.arrives_scaled}
    return {"method": name} | evaluate(model, stream.x, stream.y[:, 0], **options)
