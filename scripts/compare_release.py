"""Runs the same jobs under two checkouts, and compares their results and seconds.

Studies must agree bit for bit, and forecasts to rounding. What the old checkout gave is kept and
used again. Exits with status 1 if a job differs.
"""

import argparse
import importlib
import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

ROOT = Path(__file__).resolve().parent.parent
FARM = ROOT / "clearjax/data/la_haute_borne.csv.gz"
TINY = f"--flagfile={ROOT / 'tests/stored/pins/tiny.flags'}"
SMALL_STUDY = TINY, "--warmup=100", "--update=300", "--evaluation=50", "--seeds=3", "--noreport"
COLUMNS = "--target=power", "--time=time"

# A job writes into the working folder, and uses nothing but commands that every release has.


def command(name, *flags):
    if status := importlib.import_module(f"experiments.{name}").main(list(flags)):
        raise RuntimeError(f"{name} ended with status {status}")


def wind(small):
    command("run", "--dataset=wind", "--out=out", *(SMALL_STUDY if small else ()))


def artificial(small):
    command("run", "--dataset=artificial", "--out=out", *(SMALL_STUDY if small else ()))


def sweep(small):
    grid = "--grid=threshold_factor=0.5,0.95", "--grid=ewc_lambda_predictor=20,200"
    size = SMALL_STUDY if small else ("--seeds=2", "--noreport")
    command("sweep", "--methods=b,c", *grid, "--keep_arrays", "--out=out", *size)


def backtest(small):
    size = [f"--data={FARM}"]
    if small:
        pd.read_csv(FARM, nrows=24 * 21).to_csv("past.csv", index=False)
        size = ["--data=past.csv", "--start=2014-01-17", "--quantiles=0.05,0.5,0.95", "--noreport"]
        size.append(TINY)
    command("backtest", *COLUMNS, "--horizon=24h", "--out=out", *size)


def daily_plain(small):
    daily(small, *(["--warmup=100"] if small else []))


def daily_forecast(small):
    daily(small, "--horizon=24h")


def daily(small, *options):
    """A model learns the first days at once. It then predicts and learns each further day."""
    first_days, further_days = (16, 5) if small else (60, 60)
    farm = pd.read_csv(FARM, nrows=24 * (first_days + further_days))
    farm[: 24 * first_days].to_csv("past.csv", index=False)
    settings = [TINY] if small else []
    command("learn", "--model=model", "--data=past.csv", *COLUMNS, *options, *settings)
    forecasts = []
    for start in range(24 * first_days, len(farm), 24):
        day = farm[start : start + 24]
        day.drop(columns="power").to_csv("weather.csv", index=False)
        flags = "--data=weather.csv", "--out=tomorrow.csv", "--quantiles=0.05,0.5,0.95"
        command("predict", "--model=model", *flags)
        forecasts.append(pd.read_csv("tomorrow.csv"))
        day.to_csv("metered.csv", index=False)
        command("learn", "--model=model", "--data=metered.csv")
    Path("out").mkdir()
    pd.concat(forecasts).to_csv("out/forecasts.csv", index=False)


STUDIES = {job.__name__: job for job in (wind, artificial, sweep)}
FORECASTS = {job.__name__: job for job in (backtest, daily_plain, daily_forecast)}
JOBS = STUDIES | FORECASTS

IN_A_PROCESS = """
import runpy, sys
from experiments._cli.command import take_over_process
take_over_process()
runpy.run_path({script!r})["JOBS"][{job!r}]({small})
"""


def run(job, small, checkout, folder):
    """Runs the job in a process of its own. `seconds.json` marks it as finished."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    code = IN_A_PROCESS.format(script=str(Path(__file__).resolve()), job=job, small=small)
    with tempfile.TemporaryDirectory() as empty, (folder / "log.txt").open("w") as log:
        environment = {"JAX_COMPILATION_CACHE_DIR": empty, **os.environ, "PYTHONPATH": checkout}
        start, cpu_start = time.perf_counter(), cpu_seconds()
        done = subprocess.run(
            [sys.executable, "-c", code], cwd=folder, env=environment, stdout=log, stderr=log
        )
        seconds = {"wall": time.perf_counter() - start, "cpu": cpu_seconds() - cpu_start}
    if done.returncode:
        sys.exit(f"{job} failed under {checkout}; see {folder / 'log.txt'}")
    (folder / "seconds.json").write_text(json.dumps(seconds))


def cpu_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def study_differences(old, new):
    """The old columns of `results.csv` and the old arrays that are not the same, bit for bit."""
    then, now = (
        pd.read_csv(f / "results.csv", dtype=str, keep_default_na=False) for f in (old, new)
    )
    found = [
        f"results.csv: {name}"
        for name in then
        if name not in now or not then[name].equals(now[name])
    ]
    files = sorted(path.relative_to(old) for path in old.rglob("*.npz"))
    for file in files:
        if (new / file).exists():
            found += [f"{file}: {name}" for name in array_differences(old / file, new / file)]
        else:
            found.append(f"{file} is missing")
    print(f"  compared {len(then)} rows of results.csv and {len(files)} files of arrays")
    return found


def array_differences(old, new):
    def bits(array):
        return array.dtype, array.shape, array.tobytes()

    with np.load(old) as then, np.load(new) as now:
        names = [name for name in then if name != "__header__"]
        return [name for name in names if name not in now or bits(then[name]) != bits(now[name])]


def forecast_differences(old, new, tolerance):
    """The columns of `forecasts.csv` and `scores.csv` that differ by more than `tolerance`."""
    found = []
    for file in ("forecasts.csv", "scores.csv"):
        if not (old / file).exists():
            continue
        then, now = pd.read_csv(old / file), pd.read_csv(new / file)
        labels = list(then.select_dtypes(exclude=float))
        if list(then) != list(now) or not then[labels].equals(now[labels]):
            found.append(f"{file} has other rows or columns")
            continue
        then, now = then.select_dtypes(float), now[list(then.select_dtypes(float))]
        gaps = (then - now).abs().mask(then.isna() != now.isna(), np.inf).fillna(0)
        methods = pd.read_csv(old / file).get("method", pd.Series("model", gaps.index))
        for method, largest in gaps.groupby(methods).max().iterrows():
            print(f"  {file}, {method}: the largest difference is {largest.max():.2g}")
            for name, gap in largest[largest > tolerance].items():
                found.append(f"{file}, {method}: {name} by {gap:.2g}")
    return found


def agrees(job, old, new, tolerance):
    print(f"{job}:")
    if job in STUDIES:
        found, verdict = study_differences(old / "out", new / "out"), "the same, bit for bit"
    else:
        found = forecast_differences(old / "out", new / "out", tolerance)
        verdict = f"the same within {tolerance:g}"
    for difference in found[:12]:
        print(f"    {difference}")
    print(f"  {len(found)} DIFFERENCES" if found else f"  {verdict}")
    for side, folder in ("old", old), ("new", new):
        seconds = json.loads((folder / "seconds.json").read_text())
        print(f"  {side}: {seconds['wall']:.1f} s, of CPU {seconds['cpu']:.1f} s", flush=True)
    return not found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("old", type=Path, help="the checkout of a release")
    parser.add_argument("new", type=Path, nargs="?", help="without it, only the old one runs")
    parser.add_argument("--keep", type=Path, default=Path("runs/compare"), help="for the outputs")
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=list(JOBS))
    parser.add_argument("--small", action="store_true", help="tiny settings and few rows")
    parser.add_argument("--again", action="store_true", help="run the old checkout again too")
    parser.add_argument("--tolerance", type=float, default=1e-5, help="absolute, for forecasts")
    options = parser.parse_args()
    for checkout in filter(None, (options.old, options.new)):
        if not (checkout / "clearjax/__init__.py").exists():  # or an installed one would run
            parser.error(f"{checkout} is no checkout of clearjax")
    kept, verdicts = options.keep / ("small" if options.small else "full"), []
    for job in options.jobs:
        old, new = kept / "old" / job, kept / "new" / job
        if options.again or not (old / "seconds.json").exists():
            run(job, options.small, options.old.resolve(), old)
        if options.new:
            run(job, options.small, options.new.resolve(), new)
            verdicts.append(agrees(job, old, new, options.tolerance))
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
