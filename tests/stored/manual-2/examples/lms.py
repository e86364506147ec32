"""A whole learner: a linear model that takes a normalised gradient step on every row."""

import jax
import jax.numpy as jnp

import clearjax


def with_intercept(x):
    return jnp.hstack([x, jnp.ones((len(x), 1), x.dtype)])


class NormalisedLMS(clearjax.Learner):
    rate: float = 0.05

    def warm_up(self, key, rows):
        zeros = jnp.zeros((rows.x.shape[1] + 1, rows.y.shape[1]), jnp.float32)
        return self.learn(zeros, rows)[0]

    def learn(self, weights, rows):
        def step(weights, row):
            x, y, real, ahead = row
            change = self.rate * jnp.outer(x, y - x @ weights) / (x @ x)
            return jnp.where(real, weights + change, weights), ahead @ weights

        columns = with_intercept(rows.x), rows.y, rows.mask, with_intercept(rows.ahead)
        weights, predictions = jax.lax.scan(step, weights, columns)
        return weights, {"prediction": predictions}

    def predict(self, weights, x):
        return {"predictor": with_intercept(x) @ weights}


clearjax.register_method("lms", NormalisedLMS(), label="Normalised LMS")
