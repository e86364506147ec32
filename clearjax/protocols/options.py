"""What a user says about a study's protocol. Apart from the protocols, which are slow to import."""

from dataclasses import dataclass

from clearjax.core.errors import InputError
from clearjax.core.options import Options, option

MOST_TASKS = 1000


@dataclass(frozen=True, kw_only=True)
class ProtocolChoice(Options):
    """Protocol"""

    protocol: str = option(
        "phases",
        "A warm-up, updates and an evaluation; or a sequence of tasks.",
        choices=("phases", "tasks"),
    )


@dataclass(frozen=True, kw_only=True)
class TaskOptions(Options):
    """Tasks (without --task or --tasks, each file of --data is one)"""

    task: str = option("", "The column that names each row's task. It is never a feature.")
    tasks: int = option(
        0, "Cut each stream into this many equal tasks.", at_least=0, at_most=MOST_TASKS
    )
    task_rows: int = option(0, "Use only so many rows of each task; 0 is all.", at_least=0)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.task and self.tasks:
            raise InputError("give --task=COLUMN or --tasks=N, not both")


@dataclass(frozen=True, kw_only=True)
class TaskOrder(Options):
    """Conditions of tasks"""

    task_order: str = option(
        "given",
        "The tasks' order: as in the data, or drawn for each seed.",
        choices=("given", "shuffled"),
    )
