"""Experience replay from a reservoir (Chaudhry et al. 2019, arXiv:1902.10486)."""

from jax import Array

from clearjax.core.component import setting
from clearjax.core.rows import Examples
from clearjax.nets.buffers import Reservoir
from clearjax.nets.networks import Model
from clearjax.strategies.base import Rehearsal, Strategy, Task


class Rehearsing(Strategy[Reservoir, None]):
    """Keeps a uniform sample of the rows of all tasks."""

    replay_buffer: int = setting(
        1000, "Rows that a replaying strategy keeps for each head.", static=True, at_least=1
    )

    def labels(self, task: Task[None]) -> Array:
        """What to store beside each input, as (rows, columns)."""
        return task.examples.y

    def empty_memory(self, task: Task[None]) -> Reservoir:
        features = task.examples.x.shape[1]
        return Reservoir.empty(self.replay_buffer, features, self.labels(task).shape[1])

    def remember(self, memory: Reservoir, task: Task[None]) -> Reservoir:
        return memory.offer(task.key, task.examples._replace(y=self.labels(task)))


class Replay(Rehearsing):
    """Adds w MSE(f(x′), y′), on a batch of stored rows.

    The paper has w = 1 and sees each row once. Here an update trains for many epochs, and the
    reservoir takes its rows afterwards.
    """

    replay_weight: float = setting(3.0, "Weight of the replayed rows' loss.", at_least=0)

    def rehearsals(
        self, memory: Reservoir, model: Model, weights: Array, training: Examples
    ) -> list[Rehearsal]:
        return [Rehearsal(memory.examples(), self.replay_weight)]
