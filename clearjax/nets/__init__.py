"""Networks, buffers and the one training loop."""
