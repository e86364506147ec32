import html
import re
import shutil

import numpy as np
import pytest

from clearjax.methods import label_of
from clearjax.report.markup import latex_table, markdown_table
from experiments import report, run, sweep
from tests.support import TINY_FLAGS, read_results, write_farm

FIGURES = {
    "metrics",
    "stream",
    "forgetting",
    "matrix",
    "predictions",
    "residuals",
    "losses",
    "cost",
    "curves",
}
ODD = "<img src=x>$\\nope$ &_%"


@pytest.fixture(scope="module")
def reported(finished_run, tmp_path_factory):
    folder = shutil.copytree(finished_run, tmp_path_factory.mktemp("report") / "run")
    assert report.main([str(folder)]) == 0
    return folder


def page_of(folder):
    return (folder / "report.html").read_text(encoding="utf-8")


def figures_in(folder):
    return set(re.findall(r'id="figure-(.+?)"', page_of(folder)))


def table_in(folder, name):
    table = re.search(rf'<table id="{name}">(.*?)</table>', page_of(folder), re.DOTALL)[1]
    header, *lines = (
        re.findall(r"<t[hd](?: .*?)?>(.*?)</t[hd]>", row) for row in table.split("<tr>")[1:]
    )
    return [dict(zip(header, map(html.unescape, line), strict=True)) for line in lines]


def test_every_figure_and_the_table_are_saved(reported):
    assert figures_in(reported) == FIGURES
    expected = {f"{name}.{kind}" for name in FIGURES for kind in ("png", "pdf")}
    assert {path.name for path in (reported / "report").iterdir()} == expected | {
        "table.md",
        "table.tex",
    }


@pytest.mark.parametrize(
    ("table", "heading", "column"),
    [
        ("main", "prediction error", "prediction_error"),
        ("main", "fitting error", "fitting_error"),
        ("main", "forgetting ratio", "forgetting_ratio"),
        ("regression", "MAE", "mae"),
        ("regression", "R²", "r2"),
        ("regression", "generalised R²", "generalized_r2"),
        ("streaming", "prequential error", "prequential_error"),
    ],
)
def test_its_numbers_are_those_of_results_csv(reported, table, heading, column):
    rows, lines = read_results(reported), table_in(reported, table)
    assert len(lines) == 5
    for line in lines:
        cells = [
            r[column]
            for r in rows
            if (label_of(r["method"]), r["head"]) == (line["method"], "predictor")
        ]
        if cells[0]:
            assert float(line[heading].split()[0]) == float(f"{np.float64(cells).mean():.3g}")
        else:
            assert line[heading] == "n/a"


def test_a_run_writes_it_by_default_and_names_stay_text(tmp_path):
    write_farm(tmp_path / f"{ODD}.csv")
    write_farm(tmp_path / "plain.csv")
    flags = [flag for flag in TINY_FLAGS if flag != "--noreport"]
    out = tmp_path / "out"
    assert (
        run.main(
            [*flags, f"--data={tmp_path}", "--methods=a", "--seeds=1", "--ablate", f"--out={out}"]
        )
        == 0
    )
    assert figures_in(out) >= {"streams", "ablation"}
    assert html.escape(ODD) in page_of(out) and "<img src=x>" not in page_of(out)


def test_a_sweep_gets_heat_maps(tmp_path):
    grid = ["--grid=patience=1,2", "--grid=drift=none,step"]
    assert sweep.main([*TINY_FLAGS, *grid, "--methods=c", "--report", f"--out={tmp_path}"]) == 0
    assert figures_in(tmp_path) == {
        "metrics-drift=none",
        "metrics-drift=step",
        "losses-drift=none",
        "curves-drift=none",
        "sweep-c",
    }
    assert [line["drift"] for line in table_in(tmp_path, "main")] == ["none", "step"]


def test_one_axis_is_a_line_and_the_best_is_bold(run_copy):
    flags = "--methods=a,mean", "--grid=patience=1,2", "--report", f"--out={run_copy}"
    assert sweep.main([*TINY_FLAGS, *flags]) == 0
    assert "The sweep, along patience" in page_of(run_copy)
    best = table_in(run_copy, "main")[0]["prediction error"]
    assert f'class="best">{best}<' in page_of(run_copy)
    assert f"**{best}**" in (run_copy / "report/table.md").read_text("utf-8")


def test_special_characters_in_tables():
    lines = [["a|b", "50% & $x_1$"], ["[1]", "\\input{f} <b>"]]
    assert r"a\textbar{}b & 50\% \& \$x\_1\$ \\" in latex_table(lines)
    assert r"{[}1{]} & \textbackslash{}input\{f\} \textless{}b\textgreater{} \\" in latex_table(
        lines
    )
    assert markdown_table(lines).splitlines()[::2] == [
        r"| a\|b | 50% \& \$x\_1\$ |",
        r"| [1] | \\input{f} \<b\> |",
    ]


def test_a_folder_without_a_run_is_refused(tmp_path, capsys):
    assert report.main([str(tmp_path)]) == 2
    assert "holds no run" in capsys.readouterr().err


CHROMIUM = next(
    filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
)


@pytest.mark.skipif(not CHROMIUM, reason="no Chromium on the PATH")
def test_in_a_browser_every_figure_shows_and_nothing_is_fetched(reported):
    from playwright.sync_api import sync_playwright

    address, requests = (reported / "report.html").as_uri(), []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-quic"])
        # Without the page's own policy, which would hide a request by blocking it.
        page = browser.new_page(
            viewport={"width": 375, "height": 700}, bypass_csp=True, offline=True
        )
        page.on("request", lambda request: requests.append(request.url))
        page.goto(address)
        widths = page.eval_on_selector_all("figure img", "all => all.map(i => i.naturalWidth)")
        overflow = page.evaluate("document.documentElement.scrollWidth - window.innerWidth")
        browser.close()
    assert len(widths) == len(FIGURES) and min(widths) > 500
    assert overflow <= 0
    assert [url for url in requests if not url.startswith("data:")] == [address]
