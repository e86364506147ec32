"""The ridge regressions of the online learner for windows, as an expert of the panel."""
