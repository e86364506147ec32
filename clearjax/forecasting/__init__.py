"""Forecast models: quantiles for the rows up to a horizon, from time, history and inputs."""
