"""The backtest: the daily job of `learn` and `predict`, replayed over a table's past."""
