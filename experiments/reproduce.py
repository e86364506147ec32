"""Computes a run or sweep again from its run.json and says whether the results are the same."""

import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from experiments._cli import backend, studies
from experiments._cli.command import Call, Command
from experiments._cli.terminal import notify, say

from clearjax.core.errors import InputError
from clearjax.core.options import Options, option
from clearjax.study import record, reproduction, results
from clearjax.study.runner import Runner
from clearjax.study.unit_files import METRICS


@dataclass(frozen=True, kw_only=True)
class ReproduceOptions(Options):
    """Reproducing"""

    data: tuple[str, ...] = option((), "Where the data is now, if it has moved.")
    tolerance: float = option(1e-5, "The largest relative difference that passes.", at_least=0)


def reproduce(call: Call) -> int:
    options, folder = ReproduceOptions.pick(call.options), Path(call.operands[0]).expanduser()
    stored = record.read_record(folder)
    keys = results.key_columns(stored)
    tables = {"results.csv": keys} | (
        {"ablation.csv": [*keys, "feature"]} if stored["ablated"] else {}
    )
    then = {name: reproduction.read_cells(folder / name, keys) for name, keys in tables.items()}

    backend.configure(deterministic=stored["settings"]["deterministic"])
    study = reproduction.stored_study(stored, options.data, notify)
    say("\n  ".join(["Environment:", *(record.environment_differences(stored) or ["the same"])]))
    if changed := record.data_differences(study, stored):
        say("\n  ".join(["Data:", *changed]) + f"\n{reproduction.DIFFERENT}")
        return 1

    units = [unit for unit in study.units() if (folder / unit.path / METRICS).exists()]
    if not units:
        raise InputError(f"{folder} holds no finished unit")
    with tempfile.TemporaryDirectory(prefix="clearjax-") as name:
        scratch = Path(name)
        record.join(study, scratch, call.line)
        failures = studies.compute(units, Runner(scratch, study.execution.lanes, keep_arrays=False))
        studies.show_trouble([], failures)
        results.rebuild(scratch, notify)
        now = {name: reproduction.read_cells(scratch / name, keys) for name, keys in tables.items()}

    found = [each for name in tables for each in reproduction.differences(then[name], now[name])]
    say(f"Computed {len(units):,} units again from the same data; {len(found):,} values differ.")
    for difference in sorted(found, key=lambda each: -each.relative)[:10]:
        say(f"  {difference.place}")
    say(verdict := reproduction.verdict(found, options.tolerance))
    return 1 if verdict == reproduction.DIFFERENT else 0


main = Command("reproduce", __doc__, (ReproduceOptions,), reproduce, operands=["DIR"])

if __name__ == "__main__":
    sys.exit(main())
