"""A model's file holds what its fit and its anchor share once."""

import jax
import pytest

from clearjax.core.notices import ignore
from clearjax.model.file import decode_model, encode_model, load_model
from clearjax.storage import differences
from tests.model.daily_job import LOAD, Job

pytestmark = pytest.mark.usefixtures("in_scratch")


def test_a_model_comes_back_bit_for_bit_from_a_smaller_file(monkeypatch):
    job = Job.begin("forecast")
    job.learn(LOAD[: 24 * 45])
    model = load_model(job.path, ignore)
    small = encode_model(model)
    again = decode_model(small, job.path, ignore)

    monkeypatch.setattr(differences, "LEAST_SAVING", 10**9)
    plain = encode_model(model)
    assert encode_model(again) == plain
    memory = jax.tree.leaves(model.fit.issuer.panel.own.deployed.state.model.memory.reservoir)
    assert len(plain) - len(small) > 0.5 * sum(part.nbytes for part in memory)
