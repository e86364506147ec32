"""CLeaR's protocol: a warm-up, an update phase and an evaluation."""
