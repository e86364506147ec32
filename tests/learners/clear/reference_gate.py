"""CLeaR's gate as a plain loop over rows. It shares training and networks, and no gate code."""

import jax
import numpy as np

from clearjax.core import random
from clearjax.core.rows import Examples
from clearjax.nets.training import train
from clearjax.strategies.base import Task

HEADS = ("autoencoder", "predictor")


def as_examples(rows, seen, capacity, outputs):
    x, y = np.zeros((capacity, 7), np.float32), np.zeros((capacity, outputs), np.float32)
    weight = np.zeros(capacity, np.float32)
    for slot, (inputs, target) in enumerate(rows):
        x[slot], y[slot], weight[slot] = inputs, target, seen / len(rows)
    return Examples(x, y, weight)


class ReferenceGate:
    def __init__(self, learner, state, warmup_x, warmup_y):
        self.learner, self.key = learner, state.key
        self.weights, self.memory = dict(state.weights), dict(state.memory)
        self.novel, self.familiar = {h: [] for h in HEADS}, {h: [] for h in HEADS}
        self.familiar_seen = dict.fromkeys(HEADS, 0)
        self.log = {f"{h}/{name}": [] for h in HEADS for name in ("error", "threshold", "updated")}
        self.threshold = {
            head: learner.gate.threshold_factor * self.errors(head, warmup_x, target).mean()
            for head, target in zip(HEADS, (warmup_x, warmup_y), strict=True)
        }

    def errors(self, head, x, target):
        output = self.learner.architecture.model(head, self.weights)(self.weights[head], x)
        return np.mean((np.asarray(output) - target) ** 2, axis=1)

    def take(self, row, x, y):
        bits = random.bits(random.fold(self.key, 2 * (row // 125)), (2, 125))
        capacity = self.learner.gate.familiarity_buffer
        for index, (head, target) in enumerate(zip(HEADS, (x, y), strict=True)):
            error = self.errors(head, x[None], target[None])[0]
            self.log[f"{head}/error"].append(error)
            self.log[f"{head}/threshold"].append(self.threshold[head])
            if error > self.threshold[head]:
                self.novel[head].append((x, target))
                continue
            self.familiar_seen[head] += 1
            if len(self.familiar[head]) < capacity:
                self.familiar[head].append((x, target))
            elif (slot := int(bits[index, row % 125]) % self.familiar_seen[head]) < capacity:
                self.familiar[head][slot] = (x, target)
        for index, head in enumerate(HEADS):
            full = len(self.novel[head]) == self.learner.gate.level
            self.log[f"{head}/updated"].append(full)
            if full:
                keys = random.split(random.fold(self.key, 2 * (row + 1) + 1), 6)
                self.update(head, self.learner.strategies[index], keys[3 * index :])

    def buffers(self, head):
        gate, outputs = self.learner.gate, 7 if head == "autoencoder" else 1
        familiar, seen = self.familiar[head], self.familiar_seen[head]
        return (
            as_examples(self.novel[head], len(self.novel[head]), gate.novel_capacity, outputs),
            as_examples(familiar, seen, gate.familiarity_buffer, outputs),
        )

    def update(self, head, strategy, keys):
        model, buffers = self.learner.architecture.model(head, self.weights), self.buffers(head)
        start, memory = self.weights[head], self.memory[head]
        trained = train(self.learner.training, keys[0], model, start, *buffers, strategy, memory)
        self.weights[head] = trained.weights
        both = Examples(*(np.concatenate(parts) for parts in zip(*buffers, strict=True)))
        task = Task(model, trained.weights, both, trained.tracked, keys[2])
        self.memory[head] = jax.jit(strategy.remember)(memory, task)
        error = np.average(self.errors(head, both.x, both.y), weights=both.weight)
        self.threshold[head] = self.learner.gate.threshold_factor * error
        self.novel[head], self.familiar[head], self.familiar_seen[head] = [], [], 0
