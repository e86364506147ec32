"""A user's own methods, data sets and measures, and the files that register them."""

import hashlib
import inspect
import math
import sys
from collections.abc import Callable, Iterable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from clearjax import probes
from clearjax.core import foreign
from clearjax.core.component import settings_of
from clearjax.core.errors import InputError
from clearjax.core.imports import BESIDE, SourceFile, imported_files
from clearjax.core.options import Options, option
from clearjax.core.user_code import PLUGIN_MODULE, describe
from clearjax.data.arrays import array_dataset
from clearjax.data.sources import DATASETS
from clearjax.learners.base import Learner
from clearjax.learners.clear.recipes import gated_learner
from clearjax.learners.host import HostModel
from clearjax.learners.online.recipe import online_learner
from clearjax.methods import METHODS, Method
from clearjax.metrics.directions import HIGHER, LOWER, REGISTERED_GOALS
from clearjax.metrics.regression import COLUMNS, KEYS, MEASURES
from clearjax.strategies.base import Strategy

# Any other name of ours yields to the user's, so that a new method never breaks a plug-in.
RESERVED_METHODS = "baseline a b c recommended analytic replay der si mas lwf l2 mean linear trees"


class _Loading(NamedTuple):
    """The plug-in that is being run."""

    file_name: str
    registers: list[str]


_loading: ContextVar[_Loading | None] = ContextVar("loading", default=None)


@dataclass(frozen=True, kw_only=True)
class PluginOptions(Options):
    """Plug-ins"""

    plugin: tuple[str, ...] = option((), "Python files that register methods, data or measures.")


class Plugin(NamedTuple):
    """A user's Python file. Its content travels with it, as a worker need not share our disk."""

    path: str
    source: bytes
    # Known once it has been loaded:
    imports: Mapping[str, SourceFile] = {}  # the user's other files, by module
    registers: tuple[str, ...] = ()  # each as its kind and name, such as "method mine"

    def load(self) -> None:
        """Runs the file as a module, so that it registers what it has."""
        path = Path(self.path)
        name = f"{PLUGIN_MODULE}{hashlib.sha256(self.path.encode()).hexdigest()[:8]}"
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = self.path
        BESIDE.enter(path.parent)
        before, loading = set(sys.modules), _Loading(path.name, [])
        token = _loading.set(loading)
        try:
            exec(compile(self.source, self.path, "exec", dont_inherit=True), vars(module))
        except Exception as error:
            raise InputError(describe(error)) from error
        finally:
            _loading.reset(token)
        imports = imported_files(self.source, sys.modules.keys() - before)
        BESIDE.imported.update({n: file for n, file in imports.items() if n not in before})
        LOADED.pop(self.path, None)  # they stay in the order of loading
        LOADED[self.path] = self._replace(imports=imports, registers=tuple(loading.registers))


LOADED: dict[str, Plugin] = {}


def load_plugins(files: Iterable[str]) -> None:
    for name in files:
        file = Path(name).expanduser().resolve()
        if not file.is_file():
            raise InputError(f"the plug-in {file} is no file")
        Plugin(str(file), file.read_bytes()).load()


def register_method(name: str, thing: object, *, label: str = "") -> None:
    """Makes `name` a method for `--methods`, `run_study`, `make_learner` and the estimator.

    Args:
        name: any text without a comma. Registering it again replaces the method.
        thing: a `Strategy`, which runs inside CLeaR, or in the online learner if it has
            `after_step`; a `Learner`; or a model with `partial_fit` and `predict`, or with
            `learn_one` and `predict_one`, of which each unit gets a copy with its own seed.
        label: what tables and figures call it.

    >>> clearjax.register_method("gentle", clearjax.strategies.L2Anchor(0.01))
    >>> clearjax.make_learner("gentle", features=3).updates
    True
    """
    _check_name(name, "method", RESERVED_METHODS.split())
    loading = _loading.get()
    METHODS[name] = Method(
        as_learner(thing), label=label, plugin=loading.file_name if loading else ""
    )


def register_dataset(name: str, data: Any) -> None:
    """Makes `name` a value of `--dataset`.

    Args:
        name: also the stream's name.
        data: a pair `(x, y)` of arrays or frames in time order, (rows, features) and (rows,) or
            (rows, outputs); or a function from a seed to such a pair, of one shape for all seeds.

    >>> def line(seed):
    ...     x = np.random.default_rng(seed).normal(size=(12_000, 1))
    ...     return x, 2 * x
    >>> clearjax.register_dataset("line", line)
    """
    _check_name(name, "data set", ("wind", "artificial", "table"))
    DATASETS[name] = array_dataset(name, data)


def register_metric(
    name: str,
    metric: Callable[..., Any],
    *,
    lower_is_better: bool = True,
    nominal: float | None = None,
) -> None:
    """Adds a column to `results.csv`: `metric(target, prediction)` on the evaluation rows.

    Both are arrays of (rows, outputs) in the target's units, and it gives one number.

    Args:
        lower_is_better: False for a score, of which the highest is the best.
        nominal: the best value, for a measure that can be too low as well as too high.

    >>> clearjax.register_metric("bias", lambda target, mean: (mean - target).mean(), nominal=0)
    """
    _check_name(name, "metric", (*KEYS, *COLUMNS))
    if not callable(metric):
        raise InputError(f"the metric {name!r} must be a function of a target and a prediction")
    if lower_is_better not in (True, False):
        raise InputError(f"lower_is_better must be True or False, not {lower_is_better!r}")
    if nominal is not None and not (isinstance(nominal, Real) and math.isfinite(nominal)):
        raise InputError(f"nominal must be a finite number, not {nominal!r}")
    direction = LOWER if lower_is_better else HIGHER
    MEASURES[name] = metric
    REGISTERED_GOALS[name] = direction if nominal is None else float(nominal)


def register_probe(name: str, function: Callable[..., Any]) -> None:
    """Adds a column to a study's curves: `function(learner, state, rows)` at each reading.

    It is jitted and vmapped, unless the learner runs on the host. It gets the learner as it was
    registered but with the unit's settings, its state, and the rows that it learned last, scaled
    as it saw them. It gives one number, or None for a learner that it does not apply to.

    >>> clearjax.register_probe("mean_input", lambda learner, state, rows: rows.x.mean())
    """
    _check_name(name, "column of curves", probes.KEYS)
    if not callable(function):
        raise InputError(f"the probe {name!r} must be a function of a learner, a state and rows")
    probes.PROBES[name] = function


def as_learner(thing: object) -> Learner:
    """The learner for anything that `register_method` takes."""
    if inspect.isclass(thing):
        raise InputError(f"a method is an instance: write {thing.__name__}()")
    if isinstance(thing, Strategy):
        thing = online_learner(thing) if thing.acts_after_steps else gated_learner(thing)
    elif not isinstance(thing, Learner) and foreign.is_model(thing):
        thing = HostModel(thing)
    if not isinstance(thing, Learner):
        raise InputError(
            f"{type(thing).__name__} is no Strategy or Learner, and has neither partial_fit and "
            "predict nor learn_one and predict_one"
        )
    values: dict[str, Any] = {}
    for name, value, _ in settings_of(thing):
        if values.setdefault(name, value) != value:
            raise InputError(f"two parts of this method have a setting {name!r}; rename one")
    return thing


def _check_name(name: str, kind: str, taken: Iterable[str]) -> None:
    """Refuses a name that will not do, and notes any other for the plug-in that is being run."""
    if not isinstance(name, str) or not name or name != name.strip() or "," in name:
        raise InputError(f"a {kind}'s name is text without commas or outer spaces, not {name!r}")
    if name in taken:
        raise InputError(f"{name!r} is the name of a built-in {kind}; choose another")
    if loading := _loading.get():
        loading.registers.append(f"{kind} {name}")
