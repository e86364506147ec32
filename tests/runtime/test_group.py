import json
import os
from types import SimpleNamespace

import jax
import numpy as np
import pytest

from clearjax.core.rows import make_rows
from clearjax.nets.networks import Network
from clearjax.runtime import devices
from experiments import run
from experiments._benchmark.waste import steps_in_groups
from tests.support import (
    TINY_FLAGS,
    drifting,
    in_new_process,
    read_results,
    same_bits,
    tiny_learner,
    warmed,
)

COUNT_DEVICES = """
import sys
from clearjax.runtime import compiling
from experiments import run
assert run.main(sys.argv[1:]) == 0
print(len({signature[1] for signature in compiling.PROGRAMS}))
"""


def test_seeds_1_1_2():
    learners = [tiny_learner("a")] * 2
    group, twins = warmed(learners, [1, 1], *drifting())
    _, strangers = warmed(learners, [1, 2], *drifting())
    assert same_bits(*group.unstack(twins))
    assert not same_bits(*group.unstack(strangers))


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="needs virtual CPU devices")
def test_two_devices_give_the_bits_of_one(finished_run, tmp_path):
    flags = [*TINY_FLAGS, "--methods=c", f"--out={tmp_path}"]
    done = in_new_process("-c", COUNT_DEVICES, *flags, JAX_NUM_CPU_DEVICES="2")
    assert done.stdout.split()[-1] == "2"
    assert read_results(tmp_path) == [r for r in read_results(finished_run) if r["method"] == "c"]


def test_the_compilation_cache_is_used_and_a_damaged_entry_is_replaced(tmp_path):
    def misses(out):
        flags = [*TINY_FLAGS, "--methods=a", "--seeds=1", f"--out={tmp_path / out}"]
        module = ["-m", "experiments._benchmark.measured_run", "0"]
        done = in_new_process(*module, *flags, JAX_COMPILATION_CACHE_DIR=str(tmp_path / "cache"))
        assert "Warning" not in done.stderr
        return json.loads(done.stdout.splitlines()[-1])["cache_misses"]

    assert misses("cold") > 1
    assert len(list((tmp_path / "cache" / "traced").iterdir())) == 6
    (entry,) = (tmp_path / "cache").glob("jit__predict-*")
    entry.write_bytes(entry.read_bytes()[:100])
    assert (misses("damaged"), misses("mended")) == (1, 0)
    assert read_results(tmp_path / "cold") == read_results(tmp_path / "mended")


@pytest.mark.parametrize(
    ("units", "gigabytes", "lanes"), [(1, 80, 2), (5, 80, 8), (5000, 80, 512), (5000, 2, 16)]
)
def test_an_accelerator_gets_lanes_that_fit(monkeypatch, units, gigabytes, lanes):
    gpu = SimpleNamespace(platform="gpu", memory_stats=lambda: {"bytes_limit": gigabytes * 2**30})
    monkeypatch.setattr(jax, "local_devices", lambda: [gpu])
    assert devices.default_lanes(units, 12_000, 7) == lanes


def test_an_update_has_no_host_callback_and_only_full_precision_matmuls():
    learner, (x, y) = tiny_learner("c"), drifting()
    rows = make_rows(x, y)
    state = jax.eval_shape(learner.warm_up, jax.random.key(0), rows)
    program = jax.jit(learner.learn).lower(state, rows).as_text()
    products = [line for line in program.splitlines() if "stablehlo.dot_general" in line]
    assert products and all("HIGHEST, HIGHEST" in line for line in products)
    assert "callback" not in program


@pytest.mark.parametrize("platform", ["cpu", "cuda", "tpu"])
def test_only_a_cpu_is_told_to_cut_the_weights_in_one_kernel(platform):
    network = Network(0.05, (7, 3, 1))
    traced = jax.jit(network.__call__).trace(np.zeros(network.size, np.float32), drifting()[0])
    program = traced.lower(lowering_platforms=(platform,)).as_text()
    assert ("xla_cpu_small_call" in program) == (platform == "cpu")


def test_deterministic_asks_xla_for_it(tmp_path, monkeypatch):
    monkeypatch.setenv("XLA_FLAGS", "")
    assert run.main([*TINY_FLAGS, "--methods=a", "--deterministic", f"--out={tmp_path}"]) == 0
    assert "--xla_gpu_deterministic_ops=true" in os.environ["XLA_FLAGS"]


def test_lanes_in_lockstep_execute_the_steps_of_the_slowest():
    lanes = [{"first": 10, "second": 1}, {"first": 4}, {"second": 7}]
    assert steps_in_groups(lanes, 1) == 22
    assert steps_in_groups(lanes, 2) == 2 * (10 + 1) + 2 * 7


@pytest.mark.parametrize("method", ["recommended", "linear"])
def test_no_lapack_call_is_batched_on_a_cpu(method):
    """Batched ones deadlock when several groups run at once."""
    learner, keys = tiny_learner(method), jax.random.split(jax.random.key(0), 3)
    rows = jax.tree.map(lambda leaf: np.stack([leaf] * 3), make_rows(*drifting()))
    both = jax.vmap(lambda key, rows: learner.learn(learner.warm_up(key, rows), rows))
    program = jax.jit(both).trace(keys, rows).lower(lowering_platforms=("cpu",)).as_text()
    calls = [line for line in program.splitlines() if "@lapack_" in line]
    assert calls and not any("tensor<3x" in line for line in calls)
