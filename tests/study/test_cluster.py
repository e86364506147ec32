import io
import pickle
from unittest.mock import Mock

import cloudpickle
import pytest
from distributed.comm import CommClosedError

from clearjax.core.errors import InputError
from clearjax.core.quantiles import central
from clearjax.study import cluster


def test_a_scheduler_opens_a_task_without_clearjax():
    class Scheduler(pickle.Unpickler):
        def find_class(self, module, name):
            assert not module.startswith("clearjax")
            return super().find_class(module, name)

    sent = cloudpickle.dumps(cluster._wrapped(central, 0.5))
    assert Scheduler(io.BytesIO(sent)).load()() == (0.25, 0.75)


def test_a_worker_may_die_while_the_study_is_handed_out_or_taken_back():
    client = Mock()
    client.register_plugin.side_effect = [CommClosedError(), {}]
    client.unregister_worker_plugin.side_effect = CommClosedError()
    with cluster.briefed(client, "a study", cluster._nothing):
        assert client.register_plugin.call_count == 2
    client.unregister_worker_plugin.assert_called_once()


@pytest.mark.parametrize(
    ("error", "cause"),
    [
        (ModuleNotFoundError("No module named 'clearjax'"), "^a worker .* is it installed there"),
        (CommClosedError("Stream is closed"), "^the cluster's workers keep dying"),
    ],
)
def test_workers_that_never_answer_are_blamed_for_the_right_cause(error, cause):
    with pytest.raises(InputError, match=cause):
        cluster.environments(Mock(run=Mock(side_effect=error)), cluster._nothing)
