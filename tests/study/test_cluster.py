import io
import pickle

import cloudpickle

from clearjax.core.quantiles import central
from clearjax.study import cluster


def test_a_scheduler_opens_a_task_without_clearjax():
    class Scheduler(pickle.Unpickler):
        def find_class(self, module, name):
            assert not module.startswith("clearjax")
            return super().find_class(module, name)

    sent = cloudpickle.dumps(cluster._wrapped(central, 0.5))
    assert Scheduler(io.BytesIO(sent)).load()() == (0.25, 0.75)
