"""From a typed frame to the rows that a learner takes. `pipeline.Pipeline` is the one way."""
