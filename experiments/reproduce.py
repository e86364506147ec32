"""Computes a run or sweep again from its run.json and says whether the results are the same."""

from dataclasses import dataclass
from pathlib import Path

from clearjax.core.errors import InputError
from clearjax.core.options import Options, option
from clearjax.study import plugin_copies, record
from clearjax.study.agreement import as_samples, in_conclusions
from clearjax.study.moved_data import DataNotFound
from clearjax.study.reproduction import CONSISTENT, DIFFERENT, Reproduction, verdict
from experiments._cli import backend
from experiments._cli.command import Call, Command
from experiments._cli.terminal import notify, progress_bar, say


@dataclass(frozen=True, kw_only=True)
class ReproduceOptions(Options):
    """Reproducing"""

    data: tuple[str, ...] = option((), "Where the data is now, if it has moved.")
    tolerance: float = option(1e-5, "The largest relative difference that passes.", at_least=0)


def reproduce(call: Call) -> int:
    options, folder = ReproduceOptions.pick(call.options), Path(call.operands[0]).expanduser()
    stored = record.read_record(folder)
    backend.configure(deterministic=stored["settings"]["deterministic"])
    advice = plugin_copies.advice(folder, stored["plugins"])
    try:
        job = Reproduction.plan(folder, options.data, notify)
    except InputError as error:
        if not advice or isinstance(error, DataNotFound):
            raise
        raise InputError(f"{error}\n{advice}") from None
    changes = record.environment_differences(job.record) + job.revisions()
    say("\n  ".join(["Environment:", *(changes or ["the same"])]))
    edits = record.code_changes(job.record, record.loaded_code(job.record))
    for edit in edits:
        say(f"{edit} since the run.")
    changed = job.data_differences()
    if advice and (edits or changed):
        say(advice)
    if changed:
        say("\n  ".join(["Data:", *changed]) + f"\n{DIFFERENT}")
        return 1
    count = sum(map(len, job.units.values()))
    with progress_bar(count) as advance:
        found, now = job.run(advance, notify)
    say(f"Computed {count:,} units again from the same data; {len(found):,} values differ.")
    for difference in sorted(found, key=lambda each: -each.relative)[:10]:
        say(f"  {difference.place}")
    outcome = verdict(found, options.tolerance)
    if outcome == DIFFERENT and changes and not edits:
        say(
            "The environment differs, and the gate amplifies last bits, so single seeds may differ."
        )
        agreements = [test(job.then, now) for test in (as_samples, in_conclusions)]
        say("\n".join(line for agreement in agreements for line in agreement.findings))
        outcome = CONSISTENT if all(agreement.holds for agreement in agreements) else DIFFERENT
    say(outcome)
    return 1 if outcome == DIFFERENT else 0


main = Command("reproduce", __doc__, (ReproduceOptions,), reproduce, operands=["DIR"])

if __name__ == "__main__":
    main.as_program()
