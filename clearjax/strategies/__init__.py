"""How a network is updated: each strategy fills in a few hooks of the one training loop."""
