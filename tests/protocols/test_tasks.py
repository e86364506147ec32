"""Sequences of tasks, against least squares and running means that are worked out here."""

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import clearjax
from clearjax.core.notices import UnusedOptionWarning
from experiments import reproduce, run
from tests.support import TINY, write_farm

LENGTHS, SLOPES = {"spring": 60, "summer": 35, "autumn": 50}, (2, -1, 0.5)
SEQUENCE = ["average_error", "task_backward_transfer", "forward_transfer", "task_forgetting"]


def seasons():
    random, parts = np.random.default_rng(0), []
    for (name, rows), slope in zip(LENGTHS.items(), SLOPES, strict=True):
        x = random.normal(slope, 1, rows)
        y = 100 + 10 * slope * x + random.normal(size=rows)
        parts.append(pd.DataFrame({"season": name, "x": x, "y": y}))
    return pd.concat(parts, ignore_index=True)


def parted(frame, names):
    """Each task's training rows, and each one's test rows."""
    tasks = [frame[frame["season"] == name] for name in names]
    return [t[: -(len(t) // 5)] for t in tasks], [t[-(len(t) // 5) :] for t in tasks]


def line_errors(learned, tests):
    line = np.polyfit(learned["x"], learned["y"], 1)
    return [np.mean((np.polyval(line, test["x"]) - test["y"]) ** 2) for test in tests]


class LeastSquares(clearjax.Learner):
    """On all rows so far, which it keeps. It runs on the host."""

    on_host, storable = True, False

    def warm_up(self, key, rows):
        return np.hstack([rows.x, rows.y])[rows.mask]

    def learn(self, state, rows):
        trace = {"prediction": self.predict(state, rows.ahead)["predictor"]}
        return np.vstack([state, self.warm_up(None, rows)]), trace

    def predict(self, state, x):
        return {"predictor": np.polyval(np.polyfit(*state.T.astype(float), 1), x)}


class Level(clearjax.Learner):
    """A Gaussian around the mean of the last task that has ended."""

    shrink: float = 1.0

    def warm_up(self, key, rows):
        return {"mean": jnp.float32(0), "ended": jnp.int32(0)}

    def end_task(self, state, rows):
        mean = self.shrink * jnp.mean(rows.y[:, 0], where=rows.mask)
        return {"mean": mean, "ended": state["ended"] + 1}

    def predict(self, state, x):
        ones = jnp.ones((len(x), 1))
        return {"predictor": state["mean"] * ones, "scale": 2 * ones}


@pytest.fixture
def study(tmp_path):
    clearjax.register_method("line", LeastSquares())
    clearjax.register_method("level", Level())
    folders = (tmp_path / str(number) for number in range(99))

    def run_tasks(data=None, **options):
        given = {"methods": "line", "target": "y", "task": "season", "seeds": 1, "lanes": 2}
        given |= {"protocol": "tasks", "report": False, "out": next(folders)}
        return clearjax.run_study(data=seasons() if data is None else data, **given | options)

    return run_tasks


def test_the_matrix_and_its_measures_in_each_seeds_own_order(study):
    found, orders = study(seeds=4, task_order="shuffled"), set()
    for seed in range(4):
        unit = found.unit("line", seed=seed)
        learned, tests = parted(seasons(), unit.tasks)
        matrix = np.array([line_errors(pd.concat(learned[: i + 1]), tests) for i in range(3)])
        np.testing.assert_allclose(unit.matrix, matrix, rtol=1e-4)

        untrained = [np.mean((test["y"] - learned[0]["y"].mean()) ** 2) for test in tests]
        expected = [
            matrix[2].mean(),
            np.mean([matrix[j, j] - matrix[2, j] for j in (0, 1)]),
            np.mean([untrained[j] - matrix[j - 1, j] for j in (1, 2)]),
            np.mean([matrix[2, j] - matrix[j:2, j].min() for j in (0, 1)]),
        ]
        np.testing.assert_allclose(found.results[SEQUENCE].iloc[seed], expected, rtol=1e-3)
        orders.add(tuple(unit.tasks))
    assert len(orders) > 1 and all(sorted(order) == sorted(LENGTHS) for order in orders)


def test_the_bounds_train_a_methods_own_model_on_all_tasks_or_on_each(study):
    clearjax.register_probe("rows_seen", lambda learner, state, rows: len(state))
    found = study(methods="line,joint_line,independent_line")
    learned, tests = parted(seasons(), LENGTHS)
    apart = found.unit("independent_line")
    own = [line_errors(rows, [test])[0] for rows, test in zip(learned, tests, strict=True)]
    np.testing.assert_allclose(apart.matrix, np.where(np.tri(3), own, apart.untrained), rtol=1e-4)

    balanced = pd.concat(rows.iloc[np.arange(48) * len(rows) // 48] for rows in learned)
    together = [line_errors(balanced, tests)] * 3
    np.testing.assert_allclose(found.unit("joint_line").matrix, together, rtol=1e-4)
    results = found.results.set_index("method")
    assert results.loc["joint_line", SEQUENCE[1:]].isna().all()
    assert (results.loc["independent_line", SEQUENCE[1:]] == 0).all()
    assert found.verdict.startswith("line ")
    rows_seen = found.curves.groupby("method")["rows_seen"]
    assert rows_seen.last().to_dict() == {"line": 116, "joint_line": 144, "independent_line": 40}


def test_a_plug_in_keeps_the_name_of_a_bound(study):
    clearjax.register_method("joint", LeastSquares())
    found = study(methods="line,joint")
    assert "no other method" not in found.verdict
    np.testing.assert_array_equal(found.unit("joint").matrix, found.unit("line").matrix)


def test_test_rows_influence_nothing_but_their_own_scores(study):
    other = seasons()
    tested = pd.concat(parted(other, LENGTHS)[1]).index
    other.loc[tested, ["x", "y"]] *= -1000
    other.loc[tested[0], "x"] = np.nan
    methods = "line,level,joint_line,independent_line"
    first, second = study(methods=methods), study(other, methods=methods)
    unseen = ["fitting_error", "prequential_error", "tuning_error"]
    pd.testing.assert_frame_equal(first.results[unseen], second.results[unseen], check_exact=True)
    assert (first.results["average_error"] < second.results["average_error"]).all()


def test_a_learner_is_told_the_boundaries_and_its_distribution_is_scored(study):
    clearjax.register_probe("ended", lambda learner, state, rows: state["ended"])
    found = study(methods="level", seeds=2, task_order="shuffled")
    for seed in range(2):
        unit = found.unit("level", seed=seed)
        learned, tests = parted(seasons(), unit.tasks)
        means = [rows["y"].mean() for rows in learned]
        matrix = [[np.mean((test["y"] - mean) ** 2) for test in tests] for mean in means]
        np.testing.assert_allclose(unit.matrix, matrix, rtol=1e-4)
        assert (unit.state("warmup")["ended"], unit.state()["ended"]) == (1, 3)

        normal, row = (
            stats.norm(means[-1], 2 * learned[0]["y"].std(ddof=0)),
            found.results.iloc[seed],
        )
        nll = np.mean([-normal.logpdf(test["y"]).mean() for test in tests])
        covered = np.mean([test["y"].between(*normal.interval(0.9)).mean() for test in tests])
        np.testing.assert_allclose([row["nll"], row["evaluation_coverage"]], [nll, covered], 1e-4)

        curve = found.curves.query("seed == @seed")
        assert curve["ended"].tolist() == [1] * 5 + [2] * 5
        first_fifth = learned[1]["y"][: len(learned[1]) // 5]
        np.testing.assert_allclose(
            curve["mse"].iloc[0], np.mean((first_fifth - means[0]) ** 2), 1e-4
        )
    assert found.curves["row"].nunique() == 10


def test_a_failed_prediction_is_not_skipped(study):
    class Failing(LeastSquares):
        def predict(self, state, x):
            return {"predictor": np.where(x > 0, np.nan, x)}

    assert study(methods={"failing": Failing()}).results["average_error"].isna().all()


def test_a_column_equal_parts_files_and_a_data_set_give_the_same_tasks(study):
    frame = seasons().groupby("season").head(35)
    expected = study(frame, features=["x", "season"]).unit("line").matrix
    plain = frame[["x", "y"]]
    files = {name: rows for name, rows in plain.groupby(frame["season"], sort=False)}
    interleaved = frame.iloc[np.arange(105).reshape(3, 35).T.ravel()]
    coded = plain[["x"]].assign(season=np.repeat([7, 3, 5], 35))
    clearjax.register_dataset("coded", (coded, plain["y"]))
    for found in (
        study(interleaved),
        study(task_rows=35),
        study(plain, task=None, tasks=3),
        study(files, task=None),
        study((), dataset="coded", target=None),
    ):
        np.testing.assert_allclose(found.unit("line").matrix, expected, rtol=1e-9)


def test_several_data_sets_are_a_stream_each(study):
    frame = seasons()[["x", "y"]]
    clearjax.register_dataset("drawn", lambda seed: (frame[["x"]], frame["y"] * (seed + 1)))
    clearjax.register_dataset("fixed", (frame[["x"]], frame["y"]))
    found = study((), dataset="drawn,fixed", target=None, task=None, tasks=3, seeds=2)
    errors = found.results["average_error"]
    np.testing.assert_allclose(errors / errors[0], [1, 4, 1, 1], rtol=1e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"task": None}, "needs --task=COLUMN, --tasks=N, or two files"),
        ({"tasks": 3}, "not both"),
        ({"task": "y"}, "is the target"),
        ({"task": None, "tasks": 1}, r"has 1 task\(s\)"),
        ({"task": None, "tasks": 40}, "a task needs 5"),
        ({"features": "season"}, "0 usable features"),
        ({"methods": "joint_nothing"}, "unknown method 'nothing'"),
        ({"protocol": "backtest"}, "one of phases, tasks"),
    ],
)
def test_refusals(study, options, message):
    with pytest.raises(clearjax.InputError, match=message):
        study(**options)


def test_the_other_protocols_options_are_not_silently_dropped(study):
    with pytest.warns(UnusedOptionWarning, match="--label_delay has no effect"):
        study(label_delay=3)


def test_files_as_tasks_get_a_heat_map_and_reproduce(tmp_path, capsys):
    files = [tmp_path / f"{name}.csv" for name in ("north", "east")]
    for seed, file in enumerate(files):
        write_farm(file, 125, seed)
    out, data = tmp_path / "out", f"--data={files[0]},{files[1]}"
    assert run.main(["--protocol=tasks", data, "--methods=mean", "--seeds=1", f"--out={out}"]) == 0
    assert clearjax.load_study(out).unit("mean").tasks == ["north", "east"]
    assert (out / "report/task-matrix.pdf").exists()
    assert reproduce.main([str(out)]) == 0
    assert capsys.readouterr().out.endswith("identical\n")


class Counting(clearjax.Strategy):
    """Fine-tuning, which counts the rows of the tasks that have ended."""

    def empty_memory(self, task):
        return jnp.int32(0)

    def end_task(self, memory, task):
        return memory + task.examples.count()


def test_two_tasks_show_the_forgetting_that_the_old_backward_transfer_hides(study):
    """The gate opens only in the second block, so the first one seems to gain from it."""
    x = np.sqrt(2) * np.sin(np.arange(2250))  # of variance 1
    frame = pd.DataFrame({"x": x, "season": np.arange(2250) >= 250})
    frame["y"] = np.where(frame["season"], -frame["x"], frame["x"])
    settings = {name: TINY[name] for name in ("encoder_widths", "predictor_widths", "batch_size")}
    settings |= {"learning_rate": 0.02, "max_epochs": 20, "novelty_buffer": 1100}
    clearjax.register_method("tuned", clearjax.gated_learner(Counting(), **settings))

    as_tasks = study(frame, methods="tuned")
    assert as_tasks.results["task_backward_transfer"][0] == pytest.approx(-4, abs=0.3)
    assert as_tasks.unit("tuned").state()["memory/predictor"] == 200 + 1600

    phases = {"warmup": 200, "update": 1950, "evaluation": 50, "protocol": None, "task": None}
    old = study(frame[50:].drop(columns="season"), methods="tuned", **phases)
    row = old.results.iloc[0]
    assert row["warmup_after"] - row["warmup_before"] > 3
    assert abs(row["backward_transfer"]) < 0.5
