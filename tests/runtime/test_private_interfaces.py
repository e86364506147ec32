"""What we use of JAX and XLA beyond their promises. Each test fails when that changes.

The trees' test covers scikit-learn's private attributes, and the caches' tests their own.
"""

import copy

import jax
import numpy as np
import pytest

from clearjax.core.branching import one_kernel_on_cpu
from clearjax.runtime import compiling

pytestmark = pytest.mark.skipif(jax.default_backend() != "cpu", reason="they concern the CPU")


def test_xla_takes_our_options_and_would_refuse_others(monkeypatch):
    jax.devices()  # XLA has read its flags
    monkeypatch.setenv("XLA_FLAGS", "")
    assert compiling._cpu_options.__wrapped__(False) == compiling.CPU_OPTIONS
    jax.jit(lambda: 0).lower().compile(compiling.DETERMINISTIC)
    with pytest.raises(jax.errors.JaxRuntimeError):
        jax.jit(lambda: 0).lower().compile({"xla_no_such_option": 1})


def test_a_refused_option_is_dropped_alone(monkeypatch):
    jax.devices()
    monkeypatch.setenv("XLA_FLAGS", "")
    monkeypatch.setattr(compiling, "QUICK_TO_COMPILE", {"xla_no_such_option": 1})
    assert compiling._cpu_options.__wrapped__(True) == compiling.CPU_OPTIONS


def test_xla_keeps_a_small_call_as_one_kernel():
    def compiled(wrap):
        cut = wrap(lambda x: (x[:3] * 2, x[3:] * 3))
        return jax.jit(cut).lower(np.ones(8, np.float32)).compile().as_text().partition("ENTRY")[2]

    assert " call(" in compiled(one_kernel_on_cpu) and " call(" not in compiled(jax.jit)


def test_a_copy_of_an_executable_has_its_own_fast_path():
    original = jax.jit(lambda x: x + 1).lower(1.0).compile()
    handle = copy.copy(original)
    assert handle(1.0) == 2
    assert handle._call is not None and original._call is None
