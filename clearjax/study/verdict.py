"""A comparison's answer in words."""

import itertools

import numpy as np

from clearjax.core.text import number
from clearjax.metrics.directions import HIGHER, LOWER
from clearjax.study.comparison import LEVEL, Comparison, Pair
from clearjax.study.record import base_values
from clearjax.study.tables import with_interval


def verdict(comparison: Comparison) -> str:
    """The best method and the evidence for its lead, then all that qualifies it."""
    sentences = [
        _lead(comparison),
        *_question(comparison),
        *_bounds(comparison),
        *shortfalls(comparison),
        *_tuning(comparison),
    ]
    text = " ".join(sentences)
    return f"With {comparison.where}, {text}" if comparison.condition else text


def shortfalls(comparison: Comparison) -> list[str]:
    """A sentence for each method that diverged, or lacks some of its values."""
    return [
        f"{comparison.label(method)} is not ranked ({reason})."
        for method in comparison.ranking()
        if (reason := comparison.why_unranked(method))
    ]


def in_measure(comparison: Comparison, pair: Pair) -> str:
    """A sentence on how two methods differ."""
    place = f"In {comparison.measures.heading(pair.metric)}, {comparison.label(pair.first)}"
    return f"{place} is {_gap(comparison, pair)}; {_evidence(comparison, pair, 'difference')}."


def _lead(comparison: Comparison) -> str:
    metric = comparison.measures.ranking
    heading, contenders = comparison.measures.heading(metric), comparison.contenders(metric)
    if not contenders:
        return f"No method can be called the best in {heading}."
    best, name = contenders[0], comparison.label(contenders[0])
    value = _value(comparison, best)
    rival = comparison.pair(metric, best, contenders[1]) if contenders[1:] else None
    if rival is None:
        setting = comparison.setting(best)
        at = f" at its best setting, {setting}" if setting else ""
        article = "an" if heading.startswith((*"aeiou", "MSE", "MAE", "RMSE")) else "a"
        return f"{name} has {article} {heading} of {value}{at}; no other method was compared."
    claims: dict[object, str] = {LOWER: f"lowest {heading}", HIGHER: f"highest {heading}"}
    claim = claims.get(comparison.goal(metric), f"{heading} nearest to nominal")
    gap, evidence = _gap(comparison, rival), _evidence(comparison, rival, "lead")
    return f"{name} has the {claim}, {value}, {gap}; {evidence}."


def _value(comparison: Comparison, method: str) -> str:
    """A method's mean of the leading measure, with what it is relative to."""
    metric = comparison.measures.ranking
    text = number(comparison.mean(comparison.rows[method], metric))
    relative = comparison.relative(metric)
    if relative and (relative.reference, relative.measure) == (method, metric):
        text += " as the reference"
    elif relative:
        whose = "that"
        if relative.measure != metric:
            whose = f"the {comparison.measures.heading(relative.measure)}"
        relation = "against" if relative.subtracts else "as a ratio to"
        text += f" {relation} {whose} of {comparison.label(relative.reference)}"
    if comparison.as_ratios and method in comparison.mean_ranks:
        text += f" (mean rank {comparison.mean_ranks[method]:.2f})"
    return text


def _gap(comparison: Comparison, pair: Pair) -> str:
    """How far the first method is from the second."""
    metric, gap, kind = pair.metric, pair.difference, "difference"
    size = number(abs(gap.value))
    side = "above" if gap.value > 0 else "below"
    if comparison.goal(metric) not in (LOWER, HIGHER):
        side = "further from it than" if gap.value > 0 else "nearer than"
    elif comparison.limits(metric)[0] == 0:  # a share of a measure with a sign would mislead
        level = np.nanmean(comparison.paired(pair.first, pair.second, metric)[1])
        size = f"{abs(gap.value) / level:.1%}" if level > 0 else size
    if comparison.is_geometric(metric):
        gap, kind = gap.exponentiated(), "ratio"
        size = f"{abs(gap.value - 1):.1%}"
    if pair.difference.value == 0:
        return f"level with {comparison.label(pair.second)}"
    text = f"{size} {side} {comparison.label(pair.second)}"
    return f"{text} (paired {kind} {with_interval(gap)} at 95%)" if np.isfinite(gap.low) else text


def _evidence(comparison: Comparison, pair: Pair, finding: str) -> str:
    metric, units, over = pair.metric, pair.difference.units, comparison.units_of(pair.metric)
    in_time, tests = comparison.has_series(metric), len(comparison.p_values[metric])
    # Wilcoxon's p is at least 2 / 2ⁿ, and Holm multiplies the smallest by the number of tests.
    needed = next(n for n in itertools.count(1) if tests * 2 / 2**n < LEVEL)
    if units < needed and not in_time:
        return f"a test of this comparison needs {needed} {over}, and it has {units}"
    better_on_average = (pair.difference.value > 0) == (comparison.goal(metric) == HIGHER)
    most_units_agree = pair.improvement > 0.5 if better_on_average else pair.improvement < 0.5
    established = pair.p_value < LEVEL and (in_time or most_units_agree)
    verb = "support" if established else "do not establish"
    scope = " on this one stream" if comparison.unit == "seed" else ""
    test = f"{comparison.test_of(metric)} and Holm, p = {pair.p_value:.2g}"
    return f"the {units} {over} {verb} that {finding}{scope} ({test})"


def _question(comparison: Comparison) -> list[str]:
    """The protocol's own pair of methods in each tested measure, unless the lead has said it."""
    measures, sentences = comparison.measures, []
    if not measures.question:
        return []
    first, second = measures.question
    leaders = set(comparison.contenders(measures.ranking)[:2])
    for metric in measures.tested:
        pair = comparison.pair(metric, first, second)
        if pair is None or not pair.difference.units:
            continue
        if metric != measures.ranking or leaders != {first, second}:
            sentences.append(in_measure(comparison, pair))
    return sentences


def _bounds(comparison: Comparison) -> list[str]:
    metric = comparison.measures.ranking
    values = [
        f"{comparison.label(method)} has {number(comparison.mean(rows, metric))}"
        for method, rows in comparison.rows.items()
        if comparison.is_bound(method) and metric in rows[0]
    ]
    return [f"Outside the ranking, {' and '.join(values)}."] if values else []


def _tuning(comparison: Comparison) -> list[str]:
    """What makes the choice of settings less fair than it looks."""
    measures, record, sentences = comparison.measures, comparison.record, []
    tried = {method: len(comparison.cells(method)) for method in comparison.rows}
    searched = set(record.get("searched", ()))
    budgets = {m: n for m, n in tried.items() if searched & base_values(record, m).keys() and n > 1}
    if len(set(budgets.values())) > 1:
        counts = ", ".join(f"{comparison.label(method)} {n}" for method, n in budgets.items())
        sentences.append(f"The methods tried unequal numbers of settings: {counts}.")
    if max(tried.values()) > 1 and measures.ranking == measures.tuning and not comparison.tuned_on:
        sentences.append("The same measure chose the settings, which flatters the tuned methods.")
    return sentences
