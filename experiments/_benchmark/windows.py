"""Online forecasting from a window, by the protocol of DSOF (Lau, Shao and Yeung, ICLR 2025)."""

import statistics

from experiments._benchmark.context import Context
from experiments._benchmark.measured_run import Measured, measure
from experiments._cli.terminal import say

SPLITS = {"ETTh2": "2880,720,10800", "ETTm1": "11520,2880,43200"}
# By set and horizon, the lowest MSE that the paper gives for DSOF with any of its backbones.
PUBLISHED = {
    "ETTh2": {1: 0.365, 24: 1.694, 48: 2.988},
    "ETTm1": {1: 0.096, 24: 0.418, 48: 0.554},
}
RIVALS = ("persistence", "dlinear")


def windows(context: Context) -> None:
    """MSE of forecasts from 96 rows of all channels, beside the best that DSOF published."""
    lines = [["set", "horizon", *RIVALS, "recommended", "DSOF", "ratio", "seconds", "compiling"]]
    ratios, warm = [], 0.0
    for name, split in SPLITS.items():
        files = sorted(context.series.rglob(f"{name}.csv*")) if context.series else []
        if not files:
            say(f"Left out: {name}, which is not under --series.")
            continue
        for horizon, published in PUBLISHED[name].items():
            flags = [f"--data={files[0]}", f"--split={split}", f"--horizon={horizon}"]
            rivals = _run(context, flags, ",".join(RIVALS))
            ours = _run(context, flags, "recommended")
            mse = {row["method"]: row["mse"] for row in (*rivals.rows, *ours.rows)}
            ratios.append(mse["recommended"] / published)
            warm += ours.seconds - ours.compile_seconds
            errors = [*(mse[method] for method in (*RIVALS, "recommended")), published, ratios[-1]]
            times = f"{ours.seconds:.1f}", f"{ours.compile_seconds:.1f}"
            lines.append([name, str(horizon), *(f"{each:.3f}" for each in errors), *times])
    if ratios:
        context.show(lines)
        context.state("geometric mean of the ratios", statistics.geometric_mean(ratios))
        context.state("recommended without compiling, in all", warm, " s")


def _run(context: Context, flags: list[str], methods: str) -> Measured:
    """One seed, since none of these methods is random."""
    common = "--protocol=prequential --dataset=table --time=date --lookback=96 --seeds=1 --noreport"
    return measure([*common.split(), *flags, f"--methods={methods}"], context.scratch, "cache")
