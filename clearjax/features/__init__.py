"""From a typed frame to the rows that a learner takes."""
