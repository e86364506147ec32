"""Restores a model from before its last learn, or a damaged one. Repeat it to go further back."""

from dataclasses import dataclass

from clearjax.core.options import Options, option
from clearjax.model import versions
from experiments._cli.command import Call, Command
from experiments._cli.terminal import notify, say


@dataclass(frozen=True, kw_only=True)
class Files(Options):
    """Files"""

    model: str = option("", "The model's file.")


def undo(call: Call) -> int:
    path = call.path("model")
    recovered, left = versions.undo(path, notify)
    whence = "its last whole copy" if recovered else "before its last learn"
    say(f"Restored {path} from {whence}; it can go back {left} more.")
    return 0


main = Command("undo", __doc__, (Files,), undo)

if __name__ == "__main__":
    main.as_program()
