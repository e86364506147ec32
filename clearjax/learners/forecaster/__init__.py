"""An ensemble of small quantile networks, trained a little on every day's rows."""
