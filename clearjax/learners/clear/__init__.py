"""CLeaR: an autoencoder and a predictor, each updated when its gate opens."""
