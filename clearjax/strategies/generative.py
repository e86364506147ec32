"""Generative replay (Shin et al. 2017, arXiv:1705.08690): no row is stored."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from clearjax.core.component import setting
from clearjax.core.rows import Examples
from clearjax.nets.networks import Model
from clearjax.strategies.base import Rehearsal, Strategy, Task

COMPONENTS = 16  # Gaussians in the mixture
ROWS = 1000  # in one sample of it
EM_ROUNDS = 10
einsum = partial(jnp.einsum, precision="highest")


class Mixture(NamedTuple):
    """Gaussians with diagonal covariances."""

    rows: Array  # (components,): how many rows each stands for
    mean: Array  # (components, features)
    variance: Array

    def sample(self, key: Array) -> Array:
        pick_key, noise_key = jax.random.split(key)
        pick = jax.random.choice(pick_key, COMPONENTS, (ROWS,), p=self.rows + 1e-9)
        noise = jax.random.normal(noise_key, (ROWS, self.mean.shape[1]), jnp.float32)
        return self.mean[pick] + jnp.sqrt(self.variance[pick]) * noise

    def refined(self, x: Array, weight: Array) -> "Mixture":
        """One round of expectation and maximisation."""
        distance = (x[:, None] - self.mean) ** 2 / self.variance + jnp.log(self.variance)
        share = weight[:, None] * jax.nn.softmax(jnp.log(self.rows) - distance.sum(axis=2) / 2)
        rows = share.sum(axis=0) + 1e-6
        mean = einsum("nk,nd->kd", share, x) / rows[:, None]
        spread = einsum("nk,nkd->kd", share, (x[:, None] - mean) ** 2) / rows[:, None]
        return Mixture(rows, mean, spread + 1e-4)


class Scholar(NamedTuple):
    """The paper's name for a generator with the solver that labels its rows."""

    generator: Mixture
    solver: Model
    weights: Array
    key: Array


class GenerativeReplay(Strategy[Scholar, None]):
    """Adds w × the loss on generated inputs, against the outputs after the last task.

    After each task the generator is fitted to its rows and to generated ones. The paper's is a
    GAN; ours is a Gaussian mixture, which needs no tuning on a table's few columns.
    """

    generative_weight: float = setting(10.0, "Weight of the generated rows' loss.", at_least=0)

    def empty_memory(self, task: Task[None]) -> Scholar:
        zeros = jnp.zeros((COMPONENTS, task.examples.x.shape[1]), jnp.float32)
        return Scholar(Mixture(zeros[:, 0], zeros, zeros), task.model, task.weights, task.key)

    def remember(self, memory: Scholar, task: Task[None]) -> Scholar:
        old_key, start_key, next_key = jax.random.split(task.key, 3)
        x = jnp.vstack([task.examples.x, memory.generator.sample(old_key)])
        weight = jnp.append(
            task.examples.weight, jnp.full(ROWS, memory.generator.rows.sum() / ROWS)
        )
        mean = jax.random.choice(start_key, x, (COMPONENTS,), p=weight)
        start = Mixture(jnp.ones_like(mean[:, 0]), mean, 0 * mean + mean.var(axis=0) + 1e-4)
        fitted = jax.lax.fori_loop(0, EM_ROUNDS, lambda _, now: now.refined(x, weight), start)
        return Scholar(fitted, task.model, task.weights, next_key)

    def rehearsals(
        self, memory: Scholar, model: Model, weights: Array, training: Examples
    ) -> list[Rehearsal]:
        x = memory.generator.sample(memory.key)
        generated = Examples(x, memory.solver(memory.weights, x), jnp.ones(ROWS, jnp.float32))
        return [Rehearsal(generated, self.generative_weight)]
