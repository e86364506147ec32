import json
import os
from types import SimpleNamespace

import jax
import numpy as np
import pytest

from clearjax import ContinualRegressor
from clearjax.core.rows import make_rows
from clearjax.nets.networks import Network
from clearjax.runtime import compiling, devices
from clearjax.runtime.group import Group
from clearjax.runtime.lanes import Lanes
from experiments._cli import backend
from tests.support import (
    TINY,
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
        warnings = [line for line in done.stderr.splitlines() if "Warning" in line]
        assert all("has no effect on a" in line for line in warnings)
        return json.loads(done.stdout.splitlines()[-1])["cache_misses"]

    assert misses("cold") > 1
    assert list((tmp_path / "cache" / "traced").iterdir())
    (entry,) = (tmp_path / "cache").glob("jit__outputs-*")
    entry.write_bytes(entry.read_bytes()[:100])
    assert (misses("damaged"), misses("mended")) == (1, 0)
    assert read_results(tmp_path / "cold") == read_results(tmp_path / "mended")


@pytest.mark.parametrize(
    ("units", "megabytes", "lanes"), [(1, 9, 2), (5, 9, 8), (5000, 9, 1024), (5000, 250, 128)]
)
def test_an_accelerator_gets_lanes_that_fit(monkeypatch, units, megabytes, lanes):
    gpu = SimpleNamespace(platform="gpu", memory_stats=lambda: {"bytes_limit": 80 * 2**30})
    monkeypatch.setattr(jax, "local_devices", lambda backend: [gpu])
    assert devices.default_lanes(units, lambda: megabytes * 2**20) == lanes


def test_a_lane_is_sized_by_its_model():
    rows = make_rows(*drifting(100))
    small, large = (
        Group.of([tiny_learner("analytic", basis_size=size)]).bytes_needed(rows, rows)
        for size in (16, 1024)
    )
    assert small < 1024**2 and large > 6 * 4 * 1024**2  # three square sums, before and after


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


def test_deterministic_reaches_a_process_that_has_already_started_jax(monkeypatch):
    asked, compile_ = [], jax.stages.Lowered.compile
    monkeypatch.setattr(jax.stages.Lowered, "compile", lambda s, o: asked.append(o) or compile_(s))
    lanes = Lanes(deterministic=True, device=jax.devices()[0])
    assert lanes.map(lambda x: x + 1, lanes.stack([1.0])) == 2
    assert asked[-1]["xla_gpu_deterministic_ops"] is True


@pytest.mark.parametrize("method", ["c", "replay", "recommended"])
def test_no_scatter_reaches_a_tpu(method):
    """It would write one element at a time."""
    learner, keys = tiny_learner(method), jax.random.split(jax.random.key(0), 3)
    rows = jax.tree.map(lambda leaf: np.stack([leaf] * 3), make_rows(*drifting(100)))
    state = jax.eval_shape(jax.vmap(learner.warm_up), keys, rows)
    traced = jax.jit(jax.vmap(learner.learn)).trace(state, rows)
    assert "scatter" not in traced.lower(lowering_platforms=("tpu",)).as_text()


ON_A_CHOSEN_DEVICE = """
import jax, numpy as np, clearjax
from clearjax.runtime import compiling
from tests.support import TINY, drifting
x, y = drifting()
with jax.default_device(jax.devices()[1]):
    model = clearjax.ContinualRegressor(warmup=100, settings=TINY).fit(x[:100], y[:100, 0])
    print(model.predict(x[:3]).tolist(), {key[1].id for key in compiling.PROGRAMS})
"""


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="needs virtual CPU devices")
def test_the_estimator_follows_the_default_device_and_ignores_the_default_generator():
    x, y = drifting()
    model = ContinualRegressor(warmup=100, settings=TINY).fit(x[:100], y[:100, 0])
    there = {"JAX_NUM_CPU_DEVICES": "2", "JAX_DEFAULT_PRNG_IMPL": "rbg"}
    shown = in_new_process("-c", ON_A_CHOSEN_DEVICE, **there).stdout
    assert shown == f"{model.predict(x[:3]).tolist()} {{1}}\n"


def test_a_similar_number_of_features_compiles_nothing():
    x, y = drifting()
    ContinualRegressor(warmup=100, settings=TINY).fit(x, y[:, 0]).predict(x)
    programs = len(compiling.PROGRAMS)
    ContinualRegressor(warmup=100, settings=TINY).fit(x[:, :5], y[:, 0]).predict(x[:, :5])
    assert len(compiling.PROGRAMS) == programs


def test_a_cache_that_cannot_be_written_costs_only_time(tmp_path):
    (tmp_path / "file").touch()  # no user, not even root, can make a folder in it
    flags = [*TINY_FLAGS, "--methods=mean", "--seeds=1", f"--out={tmp_path / 'out'}"]
    in_new_process("-m", "experiments.run", *flags, JAX_COMPILATION_CACHE_DIR=f"{tmp_path}/file/in")
    assert read_results(tmp_path / "out")


def test_the_cache_is_trimmed_past_a_stray_file(tmp_path, monkeypatch):
    for age, name in enumerate(["new-cache", "orphan-atime", "middle-cache", "old-cache"]):
        (tmp_path / name).write_bytes(bytes(10))
        os.utime(tmp_path / name, (1000 - age, 1000 - age))
    monkeypatch.setattr(backend, "CACHE_BYTES", 25)
    backend._trim(tmp_path)
    assert {path.name for path in tmp_path.glob("*-cache")} == {"new-cache", "middle-cache"}


@pytest.mark.parametrize("method", ["recommended", "linear"])
def test_no_lapack_call_is_batched_on_a_cpu(method):
    """Batched ones deadlock when several groups run at once."""
    learner, keys = tiny_learner(method), jax.random.split(jax.random.key(0), 3)
    rows = jax.tree.map(lambda leaf: np.stack([leaf] * 3), make_rows(*drifting()))
    both = jax.vmap(lambda key, rows: learner.learn(learner.warm_up(key, rows), rows))
    program = jax.jit(both).trace(keys, rows).lower(lowering_platforms=("cpu",)).as_text()
    calls = [line for line in program.splitlines() if "@lapack_" in line]
    assert calls and not any("tensor<3x" in line for line in calls)
