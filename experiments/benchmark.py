"""Times clearjax beside its peers, in one run on the same cores. Keep the machine idle."""

import json
import sys
import tempfile
from contextlib import nullcontext, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from clearjax.core.errors import InputError
from clearjax.core.options import Options, option
from clearjax.data.sources import DataOptions
from clearjax.protocols.phases.protocol import ThreePhases
from clearjax.runtime import devices
from clearjax.settings import Settings
from clearjax.study.environment import environment
from clearjax.study.plan import Study
from experiments._benchmark import (
    engine,
    forecasts,
    learners,
    panel,
    reader,
    scaling,
    speed,
    totals,
    windows,
    years,
)
from experiments._benchmark.context import Context
from experiments._benchmark.plasticity import plasticity
from experiments._benchmark.series import DAY_AHEAD
from experiments._benchmark.tasks import TASKS
from experiments._cli import backend
from experiments._cli.command import Call, Command
from experiments._cli.terminal import notify, say

PARTS = {
    "end_to_end": speed.end_to_end,
    "update": speed.one_update,
    "start_up": scaling.start_up,
    "cores": scaling.cores,
    "length": scaling.length,
    "seeds": scaling.seeds,
    "lockstep": engine.lockstep,
    "rate": engine.rate,
    "estimator": engine.estimator,
    "throughput": learners.throughput,
    "accuracy": learners.accuracy,
    "recovery": learners.recovery,
    "day_ahead": forecasts.day_ahead,
    "pretrained": forecasts.pretrained,
    "prices": forecasts.prices,
    "gefcom": forecasts.gefcom,
    "fev_bench": panel.fev_bench,
    "short_series": panel.short_series,
    "first_step": panel.first_step,
    "experts": panel.experts,
    "totals": totals.totals,
    "backtest_speed": forecasts.backtest_speed,
    "many_sites": forecasts.many_sites,
    "windows": windows.windows,
    "years": years.years,
    "doubts": years.doubts,
    "reader": reader.reader,
    "plasticity": plasticity,
}


@dataclass(frozen=True, kw_only=True)
class BenchmarkOptions(Options):
    """Benchmark"""

    parts: tuple[str, ...] = option(tuple(PARTS), "What to measure.", choices=tuple(PARTS))
    seeds: int = option(8, "How many seeds.", at_least=1)
    seed_counts: tuple[int, ...] = option((8, 80), "The sizes of the seeds part.", at_least=1)
    widths: tuple[int, ...] = option(
        (4, 16, 64), "Lanes in the lockstep and rate parts.", at_least=1
    )
    series: str = option("", "The folder with the public series of the forecast parts.")
    only: tuple[str, ...] = option(
        (),
        "The series or tasks to run, in the parts that have several.",
        choices=(*DAY_AHEAD, *TASKS),
    )
    rivals: tuple[str, ...] = option(("lightgbm",), "Those of the gefcom and backtest_speed parts.")
    levels: tuple[str, ...] = option(("99",), "The quantiles of the gefcom part.")
    plasticity_seeds: int = option(100, "Seeds of the plasticity part.", at_least=1)
    plasticity_rows: int = option(1_000_000, "Rows of the plasticity part.", at_least=100)
    json: bool = option(False, "Print the figures as JSON, and the text on standard error.")
    timed: tuple[str, ...] = option(
        ("recommended", "c"),
        "The methods of the throughput and rate parts.",
    )


def benchmark(call: Call) -> int:
    backend.configure()
    backend.leave_devices_to_workers(remote=False)
    chosen = BenchmarkOptions.pick(call.options)
    options = call.options | {"seeds": chosen.seeds}
    study = Study.load(options, notify)
    sources = list(cast(ThreePhases, study.protocol).sources.values())
    if not sources[0].stream(0).y.size:
        raise InputError("the benchmark needs a stream with a target")
    if len(sources) > 1 and "end_to_end" in chosen.parts:
        raise InputError("end_to_end takes one stream; name one file, or other --parts")
    flags = [
        f"--{name}={','.join(value) if isinstance(value, list) else value}"
        for name, value in options.items()
        if name == "seeds" or name not in BenchmarkOptions.names()
    ]
    found: dict[str, Any] = {"environment": environment() | {"cores": str(devices.cores())}}
    text = redirect_stdout(sys.stderr) if chosen.json else nullcontext()
    with tempfile.TemporaryDirectory(prefix="clearjax-") as scratch, text:
        say(", ".join(f"{name} {value}" for name, value in found["environment"].items()))
        for part in chosen.parts:
            say(f"\n{PARTS[part].__doc__}\n")
            sizes = chosen.seed_counts, chosen.timed, chosen.widths
            series = Path(chosen.series).expanduser() if chosen.series else None
            long_stream = chosen.plasticity_seeds, chosen.plasticity_rows
            context = Context(
                study,
                flags,
                *sizes,
                Path(scratch),
                series,
                chosen.rivals,
                chosen.levels,
                long_stream,
                chosen.only,
            )
            PARTS[part](context)
            found[part] = context.figures
    if chosen.json:
        say(json.dumps(found, indent=1))
    return 0


main = Command("benchmark", __doc__, (BenchmarkOptions, DataOptions, Settings), benchmark)

if __name__ == "__main__":
    main.as_program()
