"""What protects a network from forgetting. Each strategy fills in a few hooks, in a file."""
