"""A model's file of format 1 or 2, as the content of one of format 3."""

from typing import Any

import numpy as np
import pandas as pd

from clearjax.core.stored import Stored
from clearjax.data.suspects import Past
from clearjax.experts.blend import OnlineBlend
from clearjax.features.clock import Clock
from clearjax.features.encoding import PRIOR_ROWS, Encoding
from clearjax.features.history import History
from clearjax.features.scaling import Scale
from clearjax.features.sites import Sites
from clearjax.methods import Spec, specify
from clearjax.model import keys
from clearjax.model.forecasts import Track
from clearjax.model.journal import stored_rows
from clearjax.model.learned_times import LearnedTimes
from clearjax.model.quarantine import Quarantine
from clearjax.model.ranges import Ranges
from clearjax.model.record import Record
from clearjax.model.widening import Widening
from clearjax.storage import migrations
from clearjax.storage.checkpoint import Checkpoint
from clearjax.tables.labelled import Observations
from clearjax.tables.options import Columns

# The features that those formats took for granted, each at its first revision.
PLAIN_STEPS = ("inputs", "text_means")
FORECAST_STEPS = (
    *("seasonal_target", "recent_target", "target_scale", "lead", "calendar", "site_marks"),
    *("likely_inputs", "input_changes", "peer_inputs", "observed_inputs"),
)
TIMES_KEPT, TIMES_A_SITE = 5000, 200  # by a plain model: in all, and at least


def to_format_3(file: Checkpoint) -> Stored:
    old, watch = _OldFile(file), file.details.get("watch", {})
    held, ranges = watch.get("held_rows", 0), old.ranges()
    model: Stored = {
        "setup": old.setup(),
        "table": old.table_format(),
        "quarantine": Quarantine.of(Observations.none(), len(ranges["columns"])).stored(),
        "log": {"findings": watch.get("log", ()), "dropped": held},
        "record": Record().stored(),
        "issued": Record().stored(),
        "fit": None,
        "anchor": None,
        "bounds": file.arrays.get("limits", np.array([-np.inf, np.inf])),
        "rows_learned": file.details["rows_learned"],
        "rows_skipped": max(0, file.details.get("rows_skipped", 0) - held),
    }
    model |= _of_forecast(old) if old.has_horizon else _of_plain(old)
    # They count the journal's rows already. Counting those again changes no range.
    return model | {"journal": model["journal"] | {"ranges": ranges}}


class _OldFile:
    """The parts that plain and forecast models stored alike."""

    def __init__(self, file: Checkpoint) -> None:
        self.file, self.details, self.arrays = file, file.details, file.arrays
        self.options = self.details.get("outlook", {})
        self.has_horizon = bool(self.options.get("horizon"))
        self.group = self.options.get("group", "")
        if file.format == 1:
            self.spec = migrations.spec_1(
                self.details["recipe"]["method"], self.details["settings"]
            )
        else:
            self.spec = Spec(**{n: self.details[n] for n in Spec._fields if n in self.details})

    def setup(self) -> Stored:
        details, recipe = self.details, self.details["recipe"]
        # The learners' states are migrated here too.
        revision = specify(self.spec.learner, self.spec.settings, self.spec.plugin).revision
        steps = FORECAST_STEPS if self.has_horizon else PLAIN_STEPS
        return {
            "method": recipe["method"],
            "spec": self.spec._replace(revision=revision)._asdict(),
            "seed": recipe["seed"],
            "warmup": (details["warmup"] or None) if self.has_horizon else recipe["warmup"],
            "columns": details["columns"],
            "options": self.options,
            "steps": [{"name": name, "revision": 1} for name in steps],
            "timezone": details.get("timezone", ""),
            "drop_counters": details["drop_counters"],
            "named": details.get("named", True),
            "first_format": details.get("first_format", False) or self.file.format == 1,
        }

    def table_format(self) -> Stored:
        job = self.details["job"]
        others = (*Columns.names(), "duplicates", "header")
        return {
            "columns": {name: job[name] for name in Columns.names() if name in job},
            "spelling": {name: value for name, value in job.items() if name not in others},
            "duplicates": job.get("duplicates", "refuse"),
            "header": job.get("header", ()),
        }

    def ranges(self) -> Stored:
        ranges = Ranges.start(self.details["columns"], self.group).stored()
        if "watch" not in self.details:
            return ranges
        pasts = self.arrays["watch/pasts"][:, : len(Past._fields)]
        return ranges | {"sites": self.details["watch"]["sites"], "pasts": pasts}

    def encoding(self) -> Encoding:
        details = self.details
        return Encoding(dict(details["encoding"]), details["left_out"], details.get("means", {}))

    def sites(self) -> Sites:
        return Sites.of(self.details.get("sites", ()), self.arrays.get("sites"))

    def track(self) -> Stored:
        track = self.arrays.get("watch/track", np.empty((0, 5)))
        return Track.of(track[:, 0], track[:, 1:4], naive=track[:, 4])._asdict()

    def learner(self, prefix: str) -> Stored:
        arrays = {f"state/{name}".rstrip("/"): array for name, array in self.part(prefix).items()}
        return migrations.state(self.file._replace(arrays=arrays), self.spec)

    def part(self, prefix: str) -> dict[str, np.ndarray]:
        """The arrays under this name."""
        return {
            name.removeprefix(prefix).lstrip("/"): array
            for name, array in self.arrays.items()
            if name == prefix or name.startswith(f"{prefix}/")
        }

    def collected(self, times: np.ndarray) -> Observations:
        """The rows of a warm-up that is not full."""
        columns = {}
        for place, name in enumerate(self.details["columns"]):
            array = self.arrays[f"collected/{place}"]
            is_text = array.dtype != float
            columns[name] = pd.Series(array, dtype="string").mask(array == "") if is_text else array
        return _rows(columns, self.arrays["target"], times)


def _of_forecast(old: _OldFile) -> Stored:
    details, arrays = old.details, old.arrays
    if "clock" not in details:
        rows = old.collected(arrays["times"]) if "target" in arrays else Observations.none()
        return {"journal": _journal(rows, LearnedTimes.empty(), [])}
    history, clock = History(**old.part("history")), Clock(**details["clock"])
    learned = history.only(~np.isnan(history.values[:, 0]))
    times = clock.instants(learned.slots).astype(float)
    earlier = LearnedTimes.empty().with_keys(np.column_stack([learned.sites, times]))
    if details["rows_learned"] > len(times):  # it kept no times from before its history
        earlier = earlier._replace(floor=times.min(keepdims=True))
    pipeline = {
        "encoding": old.encoding().stored(),
        "clock": details["clock"],
        "wind": details["wind"],
        "observed": old.options["observed"],
        "sites": details["first_sites"] if old.group else 0,
    }
    mean, deviation = details["target"]
    pending = arrays["pending"]
    anchor = {
        "pipeline": pipeline,
        "sites": old.sites().stored(),
        "history": history._asdict(),
        "track": old.track(),
        "inputs": {
            "scale": old.part("scaling"),
            "uncounted": stored_rows(Observations.none()),
            "target_mean": mean,
            "target_deviation": deviation,
        },
        "now": details["now"],
        "pending": {"keys": pending, "values": np.empty((len(pending), 0))},
        "issuer": _issuer(old),
    }
    return {"anchor": anchor, "journal": _journal(Observations.none(), earlier, details["sites"])}


def _issuer(old: _OldFile) -> Stored:
    """Its learner is a panel of one or, with a pretrained expert, of two with the same weights."""
    experts, weights = {"0": old.learner("state")}, np.ones(1)
    if old.options.get("pretrained"):
        theirs = _pretrained_weight(**old.part("blend"))
        experts["1"], weights = {}, np.array([1 - theirs, theirs])
    # The corrections were for the learner's quantiles alone, and are now for the blend's.
    calibration = old.part("calibration")
    calibration["corrections"] = calibration["corrections"] * weights[0]
    panel = {
        "experts": experts,
        "blend": OnlineBlend.start(weights).stored(),
        "trail": {"times": np.empty(0), "shares": np.empty((0, len(weights)))},
    }
    widening = Widening.none()._asdict()
    return {"panel": panel, "tally": None, "calibration": calibration, "widening": widening}


def _pretrained_weight(losses: np.ndarray, forecasts: np.ndarray) -> float:
    """It was a mean over 21 weights, by their pinball losses."""
    usual = losses.mean() / max(float(forecasts), 1) + 1e-300
    belief = np.exp((losses.min() - losses) / (0.25 * usual))
    return float(np.clip(belief @ np.linspace(0, 1, len(losses)) / belief.sum(), 1e-6, 1 - 1e-6))


def _of_plain(old: _OldFile) -> Stored:
    names = old.details.get("watch", {}).get("sites", [])
    learned = _site_first(old.arrays["times"], old.group)
    if "encoding" in old.details:
        return _of_fitted_plain(old, learned, names)
    rows = Observations.none()
    if "target" in old.arrays:
        count = len(old.arrays["target"])
        # Release 1 also noted the times of rows that it skipped.
        if len(learned) >= count and not old.setup()["first_format"]:
            rows = old.collected(learned[-count:, 1:])
            rows, learned = rows.only(keys.in_order(rows.times)), learned[:-count]
        else:
            rows = old.collected(np.empty((count, 0)))
    return {"journal": _journal(rows, _learned_times(learned, old), names)}


def _of_fitted_plain(old: _OldFile, learned: np.ndarray, names: list[str]) -> Stored:
    encoding, journal = old.encoding(), old.part("journal")
    scaling = {"x": old.part("scaling/x"), "y": old.part("scaling/y")}
    width = len(encoding.inputs)
    x, y = journal.get("x", np.empty((0, width), np.float32)), journal.get("y", np.empty(0, "f"))
    pipeline: Stored = {"clock": None, "wind": {}, "observed": (), "sites": 0}
    fit = {
        "pipeline": pipeline | {"encoding": encoding.stored()},
        "sites": old.sites().stored(),
        "history": History.empty(1 + width)._asdict(),
        "learner": old.learner("state"),
        "track": old.track(),
        "widening": Widening.none()._asdict(),
        "scaling": scaling,
        "donors": {"x": x, "y": y},
        "last_target": journal["target"][-1] if len(y) else np.nan,
    }
    if not old.part("anchor"):
        rows = Observations.none()
        return {"anchor": fit, "journal": _journal(rows, _learned_times(learned, old), names)}

    # It kept its rows as the learner had got them, and of the fit before them only the learner.
    keyed = ~np.isnan(journal["keys"][:, 0])
    own, target = _site_first(journal["keys"][keyed], old.group), journal["target"][keyed]
    before, columns = _decoded(encoding, Scale(**scaling["x"]).undo(x[keyed]), y[keyed])
    sites = old.sites()
    if old.group:
        columns[old.group] = pd.array(names, "string").take(own[:, 0].astype(int))
        sites = _without_targets(sites, columns[old.group], target)
    anchor = fit | {
        "pipeline": pipeline | {"encoding": before.stored()},
        "sites": sites.stored(),
        "learner": old.learner("anchor"),
        "track": {name: column[: -keyed.sum()] for name, column in old.track().items()},
        "donors": {"x": x[~keyed], "y": y[~keyed]},
        "last_target": np.nan,
    }
    rows = _rows(columns, target, own[:, 1:]).only(keys.in_order(own[:, 1:]))
    earlier = _learned_times(learned, old, without=own)
    return {"fit": fit, "anchor": anchor, "journal": _journal(rows, earlier, names)}


def _decoded(encoding: Encoding, x: np.ndarray, y: np.ndarray) -> tuple[Encoding, dict[str, Any]]:
    """The encoding from before some rows, and their columns, given how it encoded them."""
    columns: dict[str, Any] = {}
    place, means = 0, {}
    codes = dict(zip(encoding.means, x[:, x.shape[1] - len(encoding.means) :].T, strict=True))
    for name, values in encoding.categories.items():
        if values is None:
            columns[name], place = x[:, place], place + 1
            continue
        text = np.full(len(x), None, object)
        for value in values:
            text[x[:, place] > 0.5], place = value, place + 1
        if name in codes:
            means[name] = _unlearned(encoding.means[name], text, codes[name], y)
        columns[name] = pd.array(text, "string")
    return encoding._replace(means=means), columns


def _unlearned(sums: Stored, text: np.ndarray, codes: np.ndarray, y: np.ndarray) -> Stored:
    """The sums of targets without these rows. It fills in the values that only a code stood for.

    A row's value is the one whose mean, without this row and the later ones, is its code.
    """
    values = list(sums)
    counts, totals = np.array(list(sums.values()), float).reshape(-1, 2).T.copy()
    for row in np.flatnonzero(pd.isna(text))[::-1]:
        misfit = np.abs((totals - y[row]) / (counts - 1 + PRIOR_ROWS) - codes[row])
        misfit[counts == 0] = np.inf
        if misfit.min(initial=np.inf) < 1e-5:
            best = misfit.argmin()
            text[row] = values[best]
            counts[best] -= 1
            totals[best] -= y[row]
    return {values[i]: (int(counts[i]), float(totals[i])) for i in np.flatnonzero(counts)}


def _without_targets(sites: Sites, names: Any, target: np.ndarray) -> Sites:
    sites, numbers = sites.numbered(names)
    sums, distance = sites.sums.copy(), target - sites.sums[numbers, 0]
    np.subtract.at(sums[:, 1:], numbers, distance[:, None] ** np.arange(3))
    sums[sums[:, 1] == 0] = 0
    return sites._replace(sums=sums)


def _site_first(times: np.ndarray, group: str) -> np.ndarray:
    """Keys as a journal has them. The site used to come last, and only with a group column."""
    if not times.size:
        return np.empty((0, 0))
    return np.roll(times, 1, axis=1) if group else np.column_stack([np.zeros(len(times)), times])


def _learned_times(
    learned: np.ndarray, old: _OldFile, without: np.ndarray | None = None
) -> LearnedTimes:
    """A site of release 2 that had all the times it could keep has forgotten those before."""
    times = LearnedTimes.empty()
    if not learned.size:
        return times
    learned = learned[keys.in_order(learned)]
    sites, firsts, counts = np.unique(learned[:, 0], return_index=True, return_counts=True)
    full = counts >= max(TIMES_A_SITE, TIMES_KEPT // len(sites))
    if full.any() and old.file.format > 1:
        times = times._replace(floor=keys.latest(learned[firsts[full], 1:]))
    return times.with_keys(
        learned if without is None else learned[keys.places(learned, without) < 0]
    )


def _rows(columns: dict[str, Any], target: np.ndarray, times: np.ndarray) -> Observations:
    frame = pd.DataFrame(columns, range(len(target)))
    return Observations(frame, target, times, np.zeros(len(target), int))


def _journal(rows: Observations, earlier: LearnedTimes, sites: list[str]) -> Stored:
    return {
        "rows": stored_rows(rows),
        "warmup_end": 0,
        "earlier": earlier._asdict(),
        "sites": sites,
    }
