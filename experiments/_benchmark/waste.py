"""The steps a run executed, padding and waiting included, worked out from its traces."""

from collections import defaultdict
from pathlib import Path

import numpy as np

from clearjax.evaluation.loop import BLOCK
from clearjax.storage import checkpoint
from clearjax.study.record import read_record
from clearjax.study.unit_files import TRACE, UPDATE, read_metrics

# Trainings with the same slot run side by side: (head, block, round), or (head,) in warm-up.
Slots = dict[tuple[object, ...], int]


def executed_steps(folder: Path, method: str) -> int:
    """For a run of one stream. In lockstep, every lane executes as many steps as the slowest."""
    record = read_record(folder)
    (stream,), settings = record["streams"], record["settings"]
    lanes = [_trainings(folder / stream / method / f"seed-{seed}") for seed in record["seeds"]]
    return steps_in_groups(lanes, settings["lanes"] if settings["training"] == "lockstep" else 1)


def steps_in_groups(lanes: list[Slots], width: int) -> int:
    longest: dict[object, int] = defaultdict(int)
    for lane, trainings in enumerate(lanes):
        for slot, steps in trainings.items():
            longest[lane // width, slot] = max(longest[lane // width, slot], steps)
    return width * sum(longest.values())


def _trainings(unit: Path) -> Slots:
    trace, final = (checkpoint.load(unit / name).arrays for name in (TRACE, UPDATE))
    heads = [row["head"] for row in read_metrics(unit).rows]
    rounds = np.flatnonzero(np.any([trace[f"{head}/updated"] for head in heads], axis=0))
    slots: Slots = {}
    for head in heads:
        steps = np.append(trace[f"{head}/steps"], final[f"state/counts/{head}/steps"])
        slots[head,] = int(steps[0])
        for row in rounds:
            turn = np.sum((rounds // BLOCK == row // BLOCK) & (rounds < row))
            slots[head, row // BLOCK, turn] = int(steps[row + 1] - steps[row])
    return slots
