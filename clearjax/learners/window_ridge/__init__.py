"""An online forecaster of windows: a blend of ridge regressions from running sums."""
