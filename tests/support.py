"""Small problems. They share one shape, because compiling is most of the suite's time."""

import csv
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pandas as pd

import clearjax
from clearjax.core.rows import concatenate_on_host, make_rows, take
from clearjax.methods import specify
from clearjax.runtime.group import Group
from clearjax.runtime.lanes import Lanes
from clearjax.runtime.loop import BLOCK
from clearjax.testing import WINDOW
from experiments import learn, predict

ROOT = Path(__file__).parent.parent
STORED, FARM = ROOT / "tests/stored", ROOT / "clearjax/data/la_haute_borne.csv.gz"
WARMUP, UPDATE, EVALUATION = 100, 300, 50
TINY = {
    "encoder_widths": 3,
    "predictor_widths": 5,
    "learning_rate": 0.02,
    "batch_size": 16,
    "max_epochs": 6,
    "patience": 2,
    "novelty_buffer": 40,
    "familiarity_buffer": 40,
    "gate_period": 40,
    "page_hinkley_rows": 40,
    "page_hinkley_lambda": 2,
    "replay_buffer": 60,
    "basis_size": 16,
    "refit_every": 50,
    "reservoir_rows": 60,
    "companion_steps": 5,
    "members": 2,
    "member_width": 8,
    "update_steps": 4,
    "update_batch": 16,
    "update_rate": 0.02,
    "memory_rows": 400,
    "latest_rows": 100,
    "online_widths": 5,
}
TINY_SETTINGS = [f"--{name}={value}" for name, value in TINY.items()]
TINY_FLAGS = [
    *TINY_SETTINGS,
    "--noreport",
    *(f"--warmup={WARMUP}", f"--update={UPDATE}", f"--evaluation={EVALUATION}", "--seeds=3"),
]


def drifting(rows=WARMUP + UPDATE + EVALUATION, seed=0):
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, 7)) + np.linspace(0, 1.5, rows)[:, None]
    y = np.sin(x[:, :1]) + 0.5 * x[:, 1:2] + 0.1 * random.normal(size=(rows, 1))
    return x.astype(np.float32), y.astype(np.float32)


def hourly(days=40, seed=0, start="2024-01-01"):
    """A load with a daily and a weekly pattern, which also follows the weather."""
    random, times = np.random.default_rng(seed), pd.date_range(start, periods=24 * days, freq="h")
    weather = random.normal(size=len(times))
    pattern = 3 * np.sin(2 * np.pi * times.hour / 24) - 2 * (times.day_of_week >= 5)
    load = 20 + pattern + 2 * weather + 0.3 * random.normal(size=len(times))
    return pd.DataFrame({"time": times, "weather": weather.round(4), "load": np.round(load, 4)})


def seconds(*times):
    """As one key a row."""
    return [[np.datetime64(time, "s").astype(float)] for time in times]


def tiny_forecaster(horizon="24h", **options):
    own = {
        name: value for name, value in TINY.items() if name in specify("forecaster", {}).settings
    }
    return clearjax.Forecaster("load", "time", horizon, **own | options)


def tiny_learner(method, **changes):
    return specify(method, TINY | changes).build(7, 1, window=WINDOW)


def warmed(learners, seeds, x, y, lockstep=False):
    """A group of two lanes, and its state after warm-up."""
    group = Group.of(learners, Lanes(2, lockstep))
    return group, group.warm_up(seeds, [make_rows(x[:WARMUP], y[:WARMUP])] * len(seeds))


def fed(group, state, x, y, cuts=(), size=BLOCK):
    """The state and each lane's trace after the update phase, cut into blocks at `cuts`."""
    traces, rows = [], np.arange(WARMUP, WARMUP + UPDATE)
    for block in np.split(rows, cuts):
        lanes = [make_rows(x[block], y[block], size=size)] * len(group.learners)
        state, trace = group.learn(state, lanes)
        traces.append(take(trace, slice(len(block))))
    return state, concatenate_on_host(traces)


def same_bits(first, second):
    pairs = zip(jax.tree.leaves(first), jax.tree.leaves(second), strict=True)
    return all(np.asarray(a).tobytes() == np.asarray(b).tobytes() for a, b in pairs)


def learned(rows, *flags, model="model"):
    rows.to_csv("new.csv", index=False)
    return learn.main([f"--model={model}", "--data=new.csv", *flags])


def predicted(rows, model="model"):
    rows.to_csv("ahead.csv", index=False)
    assert predict.main([f"--model={model}", "--data=ahead.csv", "--out=out.csv"]) == 0
    return pd.read_csv("out.csv")


def reported(table):
    notices = []
    table.report(notices.append)
    return "\n".join(map(str, notices))


def read_results(folder, name="results.csv"):
    with (folder / name).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def write_farm(path, rows=WARMUP + UPDATE + EVALUATION, seed=0, suffix=""):
    """A file in EuropeWindFarm's layout, with made-up numbers."""
    header = (
        "Time,ForecastingTime,AirPressure,Temperature,Humidity,WindSpeed100m,WindSpeed10m,"
        f"WindDirectionZonal{suffix},WindDirectionMeridional{suffix},PowerGeneration"
    )
    values = (1 / (1 + np.exp(-np.hstack(drifting(rows, seed)).astype(float)))).round(6)
    times = np.datetime64("0000-01-01T01:00:00") + np.arange(rows) * np.timedelta64(1, "h")
    lines = [
        ",".join([str(time).replace("T", " "), "25", *map(str, row)])
        for time, row in zip(times, values, strict=True)
    ]
    path.write_text("\n".join([header, *lines]) + "\n")
    return values


def in_new_process(*arguments, **environment):
    command = [sys.executable, *arguments]
    done = subprocess.run(
        command, env=os.environ | environment, cwd=ROOT, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done


# In a process of its own, because an example may add to the registries.
RUN_BLOCKS = """
import json, os, shlex, sys
from experiments._cli import commands
folder, blocks = sys.argv[1:]
os.chdir(folder)
names = {"__name__": "__main__"}
for language, code in json.loads(blocks):
    if language == "python":
        exec(code, names)
        continue
    for line in code.replace("\\\\\\n", " ").splitlines():
        sys.argv = shlex.split(line)
        try:
            sys.exit(commands.main())
        except SystemExit as end:
            assert end.code == 0, line
"""


def run_page(page, folder, **environment):
    blocks = re.findall(r"```(python|sh)\n(.*?)```", page.read_text("utf-8"), re.DOTALL)
    assert blocks
    in_new_process("-c", RUN_BLOCKS, folder, json.dumps(blocks), **environment)
