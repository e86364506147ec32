"""Ridge regression from running sums, blended with a small replayed network."""
