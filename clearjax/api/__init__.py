"""What users call from Python. The commands call the same."""
