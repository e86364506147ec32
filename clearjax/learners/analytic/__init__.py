"""Our best learner: ridge regression from running sums, blended with a small replayed network."""
