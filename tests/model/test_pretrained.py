"""How --pretrained is checked, pinned, changed and loaded, with stand-ins for its libraries."""

import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import clearjax
from clearjax import InputError
from clearjax.core.notices import ignore
from clearjax.experts import pretrained as experts
from clearjax.model.file import load_model
from experiments import learn
from tests.support import TINY, TINY_SETTINGS, hourly, learned, predicted, tiny_forecaster

pytestmark = [
    pytest.mark.usefixtures("in_scratch"),
    pytest.mark.filterwarnings("ignore:.* no effect on forecaster"),
]

LOAD = hourly(20)
DAYS = [LOAD[24 * day : 24 * (day + 1)] for day in range(20)]
NEW = ["--target=load", "--time=time", "--horizon=24h", *TINY_SETTINGS]
FIRST, SECOND = "a" * 40, "b" * 40


class Libraries:
    """The hub, Chronos and torch. Every forecast is 1,000."""

    def __init__(self):
        self.commits = {"main": FIRST, FIRST: FIRST, SECOND: SECOND}
        self.has_gpu, self.threads = False, 1
        self.loaded, self.threads_used = [], []

    def snapshot_download(self, repository, revision, allow_patterns):
        if repository != "lab/chronos" or revision not in self.commits:
            raise OSError("not found")
        return f"snapshots/{self.commits[revision]}"

    def from_pretrained(self, folder, use_safetensors, device_map):
        self.loaded.append((folder, device_map))
        return self

    def predict_quantiles(self, tasks, prediction_length, quantile_levels):
        self.threads_used.append(self.threads)
        values = np.full((prediction_length, len(quantile_levels)), 1000.0)
        return [[SimpleNamespace(numpy=lambda: values)] for _ in tasks], None

    def modules(self):
        return {
            "huggingface_hub": self,
            "huggingface_hub.utils": SimpleNamespace(disable_progress_bars=lambda: None),
            "transformers.utils.logging": SimpleNamespace(disable_progress_bar=lambda: None),
            "chronos": SimpleNamespace(Chronos2Pipeline=self),
            "torch": SimpleNamespace(
                Tensor=type("Tensor", (), {}),  # SciPy asks for it once torch is imported
                cuda=SimpleNamespace(is_available=lambda: self.has_gpu),
                get_num_threads=lambda: self.threads,
                set_num_threads=lambda count: setattr(self, "threads", count),
            ),
        }


@pytest.fixture(autouse=True)
def libraries(monkeypatch):
    libraries = Libraries()
    for name, module in libraries.modules().items():
        monkeypatch.setitem(sys.modules, name, module)
    yield libraries
    experts.load_expert.cache_clear()


def stored():
    return load_model(Path("model"), ignore)


def weight():
    return stored().fit.weights_by_lead()["pretrained"].mean()


def test_a_name_is_pinned_until_a_revision_is_asked_for(libraries):
    name = experts.pinned("lab/chronos")
    assert name == f"lab/chronos@{FIRST}"
    libraries.commits["main"] = SECOND
    assert experts.pinned("lab/chronos", name) == name
    assert experts.pinned("lab/chronos@main", name) == f"lab/chronos@{SECOND}"
    assert libraries.loaded == [(f"snapshots/{commit}", "cpu") for commit in (FIRST, SECOND)]
    assert experts.pinned("none", name) == experts.pinned("", name) == ""


def test_a_folder_is_pinned_to_its_path_and_its_files(tmp_path):
    (weights := Path("mine/model.safetensors")).parent.mkdir()
    weights.write_text("first")
    name = experts.pinned("mine")
    assert name.startswith(f"{tmp_path.resolve() / 'mine'}@")
    weights.write_text("second")
    experts.load_expert.cache_clear()
    with pytest.raises(InputError, match="files have changed"):
        experts.load_expert(name)
    assert experts.pinned("mine", name) == name != experts.pinned("mine")


def test_a_name_of_release_2_is_loaded_and_a_gpu_is_asked_for(libraries):
    libraries.has_gpu = True
    experts.load_expert(experts.pinned("lab/chronos", "lab/chronos"))
    assert libraries.loaded == [("lab/chronos", "cuda")]


def test_a_wrong_name_is_refused_before_anything_is_saved(capsys):
    assert learned(DAYS[0], *NEW, "--pretrained=lab/typo") == 2 and not Path("model").exists()
    assert "--pretrained=lab/typo is no Chronos-2 model" in capsys.readouterr().err
    with pytest.raises(InputError, match="lab/typo"):
        tiny_forecaster(pretrained="lab/typo").learn(DAYS[0])
    with pytest.raises(InputError, match="lab/typo"):
        clearjax.backtest(LOAD, "load", "time", "24h", pretrained="lab/typo", **TINY)


def test_it_is_added_missed_changed_and_dropped(libraries, monkeypatch, capsys):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(experts.devices, "cores", lambda: 7)
    assert learned(LOAD[: 24 * 16], *NEW) == 0
    own = predicted(DAYS[16])
    assert learn.main(["--model=model", "--pretrained=lab/chronos"]) == 0
    assert predicted(DAYS[16])["prediction"].min() > 300
    assert set(libraries.threads_used) == {7} and libraries.threads == 1

    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "chronos", None)
        experts.load_expert.cache_clear()
        capsys.readouterr()
        np.testing.assert_allclose(predicted(DAYS[16])["prediction"], own["prediction"], rtol=5e-3)
        assert "our own alone" in capsys.readouterr().err
        assert learned(DAYS[16], "--pretrained=lab/chronos") == 0

    assert learned(DAYS[17]) == 0 and weight() < 0.4
    assert learn.main(["--model=model", f"--pretrained=lab/chronos@{SECOND}"]) == 0
    assert weight() == pytest.approx(0.5, abs=0.05)
    assert learned(DAYS[17].assign(load=DAYS[17]["load"] + 0.1)) == 0  # which learns days again
    assert weight() == pytest.approx(0.5, abs=0.05)
    assert learned(DAYS[18], "--pretrained=") == 0
    assert predicted(DAYS[19])["prediction"].max() < 100 and not stored().setup.options.pretrained


def test_a_forecaster_drops_it():
    model = tiny_forecaster(pretrained="lab/chronos").learn(LOAD[: 24 * 16])
    assert model.predict(DAYS[16])["prediction"].min() > 300
    assert model.learn(pretrained="none").predict(DAYS[16])["prediction"].max() < 100
