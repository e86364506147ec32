"""The feature steps, and those that a new model gets. A stored model keeps its own list."""

from clearjax.features.steps import calendar, inputs, sites, target
from clearjax.features.steps.base import FeatureStep

Steps = tuple[FeatureStep, ...]

ROW_ALONE: Steps = (inputs.OwnInputs(), inputs.TextMeans())
IN_CONTEXT: Steps = (
    inputs.OwnInputs(),
    inputs.Neighbours(),
    calendar.WeekCalendar(),
    inputs.TextMeans(),
)
FORECASTING: Steps = (
    target.SeasonalTarget(),
    target.RecentTarget(),
    target.TargetScale(),
    calendar.Lead(),
    calendar.Calendar(),
    calendar.MonthPlace(),
    calendar.StepCalendar(),
    sites.SiteMarks(),
    inputs.LikelyInputs(),
    inputs.InputChanges(),
    sites.PeerInputs(),
    inputs.ObservedInputs(),
)
FROM_RUNS: Steps = (*FORECASTING, calendar.RunAge())
