"""The parts of `experiments.benchmark`, and the peers that it measures us against."""
