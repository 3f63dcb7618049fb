"""`explore`, driven through its controls, with no browser."""

import json
import threading

import numpy as np
import pandas as pd
import pytest
from support import compute_ari, make_cohort

import omicskit as ok
from omicskit.base import estimator
from omicskit.widgets.any_method import find_parameter_help
from omicskit.widgets.controls import build_control, get_value


@pytest.fixture(scope="module")
def demo():
    return ok.datasets.load("demo")


def set_controls(explorer, **values):
    for name, value in values.items():
        explorer.controls[name].value = value
    return explorer.wait()


def get_sent_rows(explorer, panel):
    """Return the rows that were get_sent_rows to the browser for a panel."""
    return pd.DataFrame(getattr(explorer.wait().canvas, f"frame_{panel}")["rows"])


def execute_code(explorer, cohort, **variables):
    namespace = {"ok": ok, "cohort": cohort, **variables}
    exec(explorer.code, namespace)
    return namespace["model"]


def test_every_panel_updates_with_k(demo):
    explorer = set_controls(ok.widgets.explore(demo), n_clusters=3)
    assert explorer.model.n_clusters_ == 3
    for panel in ("map", "similarity", "survival", "markers"):
        assert set(get_sent_rows(explorer, panel)["colour"].dropna()) == set(ok.plot.PALETTE[:3])
    rows = get_sent_rows(explorer, "map")
    assert (
        explorer.model.labels_[demo.samples[rows["sample"]]].astype(str) == [*rows["subtype"]]
    ).all()


def test_code_reproduces_model(demo):
    explorer = ok.widgets.explore(demo, random_state=3, squared=True)
    set_controls(explorer, n_clusters=6, sigma=0.3, standardise=False, **{"view protein": False})
    reproduced = execute_code(explorer, demo)
    assert reproduced.get_params() == explorer.model.get_params()
    assert (reproduced.sigma, reproduced.squared, reproduced.random_state) == (0.3, True, 3)
    assert set(reproduced.features_) == {"mrna", "methylation"}
    assert reproduced.labels_.equals(explorer.model.labels_)


def test_estimator_argument_is_copied_with_its_parameters():
    estimator_argument = ok.NEMO(n_clusters=3, n_neighbours=7, random_state=5)
    explorer = ok.widgets.explore(make_cohort(), estimator_argument)
    assert explorer.model.get_params() == estimator_argument.get_params()
    assert (
        set_controls(explorer, n_clusters=2).model.n_clusters == 2
        and estimator_argument.n_clusters == 3
    )


def test_table_parameter_is_formatted_as_variable():
    cohort = make_cohort()
    labellings = {"known": cohort.clinical["subtype"]}
    explorer = ok.widgets.explore(cohort, "coca", 3, labellings=labellings)
    assert "labellings=labellings" in explorer.code
    assert execute_code(explorer, cohort, labellings=labellings).labels_.equals(
        explorer.model.labels_
    )


def test_changing_method_replaces_parameter_controls():
    explorer = set_controls(
        ok.widgets.explore(make_cohort(), n_clusters=3), method="MoCluster", keep=0.1
    )
    assert "sigma" not in explorer.controls
    assert isinstance(explorer.model, ok.MoCluster) and explorer.model.keep == 0.1
    assert "features" in explorer.controls["keep"].tooltip


@pytest.mark.parametrize("name", ok.METHODS)
def test_method_controls_have_default_value_and_help_text(name):
    model = ok.METHODS[name]()
    for parameter, values in model.controls.items():
        default = getattr(model, parameter)
        assert get_value(build_control(parameter, values, default, "")) == default
        assert find_parameter_help(model, parameter)


def test_auto_position_selects_k_by_criterion():
    explorer = ok.widgets.explore(make_cohort(), n_clusters=5)
    explorer.controls["n_clusters"].index = 0
    assert explorer.model.n_clusters is None and explorer.model.n_clusters_ == 3


def test_incomplete_samples_are_excluded_only_if_method_requires_it():
    cohort = ok.simulate.clusters(absent=[0, 0, 0.2])
    explorer = ok.widgets.explore(cohort, "snf", 3)
    assert len(explorer.model.labels_) == 120 and "leaves out 30 samples" in explorer.status.value
    assert execute_code(explorer, cohort).labels_.equals(explorer.model.labels_)
    set_controls(explorer, map=["view1"])
    assert (get_sent_rows(explorer, "map")["subtype"] == "unassigned").sum() == 30
    assert len(set_controls(explorer, method="NEMO").model.labels_) == 150


def test_brush_shows_markers_without_refitting():
    cohort = make_cohort()
    explorer = ok.widgets.explore(cohort, n_clusters=3)
    model, indices = explorer.model, np.flatnonzero(cohort.clinical["subtype"] == 1)
    explorer.canvas._handle_custom_msg({"brushed": indices.tolist()}, [])
    assert explorer.selected.equals(cohort.samples[indices]) and explorer.model is model
    elevated = get_sent_rows(explorer, "markers").query("value > 0")["label"]
    expected_markers = {
        f"G000{j} ({v})" for v, n in zip("abc", (6, 4, 3), strict=True) for j in range(n)
    }
    assert len(elevated) >= 8 and set(elevated) <= expected_markers
    assert set(get_sent_rows(explorer, "map").query("not faded")["sample"]) == set(indices)
    explorer.select(cohort.samples)
    assert "none to compare" in explorer.frames["markers"].caption


def test_survival_is_corrected_for_tested_labellings(demo):
    explorer = ok.widgets.explore(demo)
    explorer.still()  # precomputed states do not count as tested
    assert "labellings" not in explorer.frames["survival"].caption
    for k in (2, 3, 4):
        set_controls(explorer, n_clusters=k)
    assert "for 3 labellings" in explorer.frames["survival"].caption


def test_missing_survival_columns_are_reported_in_caption():
    explorer = ok.widgets.explore(make_cohort().views, n_clusters=3)
    assert explorer.error is None and "No survival columns" in explorer.frames["survival"].caption


def test_input_error_is_displayed_and_clears_panels():
    cohort = make_cohort(n=40)
    explorer = set_controls(ok.widgets.explore(cohort, n_clusters=3), n_neighbours=50)
    assert "omicskit-error" in explorer.status.value and "from 2 to 39" in explorer.status.value
    assert explorer.model is None and not explorer.code and get_sent_rows(explorer, "map").empty
    set_controls(explorer, n_neighbours=10)
    assert (
        explorer.error is None
        and compute_ari(explorer.model.labels_, cohort.clinical["subtype"]) == 1
    )
    set_controls(explorer, **dict.fromkeys(("view a", "view b", "view c"), False))
    assert "at least one view" in explorer.status.value


def test_view_names_are_escaped():
    name = "<img src=x>"
    views = make_cohort(kinds=["continuous", "binary", "continuous"]).views
    cohort = ok.Cohort({"a": views["a"], name: views["b"], "c": views["c"]})
    explorer = ok.widgets.explore(cohort, "mcia", 3)
    assert "&lt;img src=x&gt;" in explorer.status.value
    set_controls(explorer, method="SNF", **{"view c": False})
    assert name in explorer.code and name not in explorer.children[-1].value


@pytest.mark.parametrize(
    "options", [{"method": "snff"}, {"sigmaa": 1}, {"n_clusters": [2, 3]}, {"n_clusters": "4"}]
)
def test_invalid_arguments_raise_input_error(options):
    with pytest.raises(ok.InputError):
        ok.widgets.explore(make_cohort(), **options)


@pytest.fixture
def blocking_method():
    """A method whose fit at k = 5 or 6 blocks until `release`, then raises if `should_fail`."""
    started, release = threading.Event(), threading.Event()

    @estimator
    class BlockingMethod(ok.NEMO):
        fitted_ks, should_fail = [], False

        def fit(self, data, y=None):
            self.fitted_ks.append(self.n_clusters)
            if self.n_clusters in (5, 6):
                started.set()
                assert release.wait(60)
                if self.should_fail:
                    raise RuntimeError("fit failed")
            return super().fit(data)

    BlockingMethod.started, BlockingMethod.release = started, release
    yield BlockingMethod
    release.set()


@pytest.mark.parametrize("should_fail", [False, True])
def test_superseded_fit_does_not_replace_newer_result(blocking_method, should_fail):
    blocking_method.should_fail = should_fail
    explorer = ok.widgets.explore(make_cohort(), blocking_method, 3)
    explorer.controls["n_clusters"].value = 5
    assert blocking_method.started.wait(60) and "Working" in explorer.status.value
    assert set_controls(explorer, n_clusters=2).model.n_clusters_ == 2
    blocking_method.release.set()
    explorer._scheduler._executor.shutdown()
    assert explorer.model.n_clusters_ == 2 and explorer.error is None
    assert get_sent_rows(explorer, "map")["subtype"].nunique() == 2
    assert "2 clusters" in explorer.status.value and "n_clusters=2" in explorer.code


def test_queued_requests_are_cancelled_when_superseded(blocking_method):
    explorer = ok.widgets.explore(make_cohort(), blocking_method, 3)
    for k in (5, 6):
        blocking_method.started.clear()
        explorer.controls["n_clusters"].value = k
        assert blocking_method.started.wait(60)
    for k in (7, 8, 9):
        explorer.controls["n_clusters"].value = k
    blocking_method.release.set()
    assert explorer.model.n_clusters == 9 and blocking_method.fitted_ks == [3, 5, 6, 9]


def test_unexpected_exception_is_displayed(blocking_method):
    blocking_method.should_fail = True
    blocking_method.release.set()
    explorer = set_controls(ok.widgets.explore(make_cohort(), blocking_method, 3), n_clusters=5)
    assert "RuntimeError: fit failed" in explorer.status.value


def test_background_threads_can_be_disabled(monkeypatch):
    explorer = ok.widgets.explore(make_cohort(), n_clusters=3)
    monkeypatch.setattr(ok.widgets.Explorer, "run_in_background", False)
    explorer.controls["n_clusters"].value = 2
    assert "2 clusters" in explorer.status.value


def test_widget_state_contains_no_sample_id(demo):
    explorer = ok.widgets.explore(demo)
    page = json.dumps([explorer.still(), explorer.canvas.get_state()])
    assert not any(sample in page for sample in demo.samples)


def test_parameters_are_restored_after_switching_method_and_back():
    explorer = set_controls(ok.widgets.explore(make_cohort(), n_clusters=3), sigma=0.3)
    set_controls(explorer, method="NEMO", n_neighbours=10)
    model = set_controls(explorer, method="SNF").model
    assert (model.sigma, model.n_neighbours) == (0.3, None)
    assert set_controls(explorer, sigma=0.5).model.sigma == 0.5
    assert set_controls(explorer, method="NEMO").model.n_neighbours == 10


def type_value(explorer, name, text):
    message = {"typed": text, "control": list(explorer.controls).index(name)}
    explorer.canvas._handle_custom_msg(message, [])
    return explorer.wait()


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [("n_clusters", " 5", 5), ("n_clusters", "Auto", None), ("sigma", "0.45", 0.45)],
)
def test_typed_value_sets_slider_and_model(name, text, expected):
    explorer = type_value(ok.widgets.explore(make_cohort(), n_clusters=3), name, text)
    assert getattr(explorer.model, name) == get_value(explorer.controls[name]) == expected


@pytest.mark.parametrize("text", ["11", "2.5", "nan", "", "<b>"])
def test_invalid_typed_value_is_reported_and_changes_nothing(text):
    explorer = type_value(ok.widgets.explore(make_cohort(), n_clusters=3), "n_clusters", text)
    assert "an integer from 2 to 10" in explorer.status.value and "<b>" not in explorer.status.value
    assert explorer.model.n_clusters == explorer.controls["n_clusters"].value == 3


def test_changing_k_reuses_shared_stage():
    calls = []

    @estimator
    class CountingMethod(ok.NEMO):
        def _solve(self, views, candidates):
            self._compute_shared(views, lambda: calls.append(self.n_neighbours), "counter")
            return super()._solve(views, candidates)

    explorer = ok.widgets.explore(make_cohort(), CountingMethod, 3)
    for settings in ({"n_clusters": 4}, {"n_neighbours": 10}, {"n_clusters": 5}):
        assert set_controls(explorer, **settings).error is None
    assert calls == [None, 10]


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted(set(ok.METHODS) - {"paradigm"}))
def test_fit_with_cached_stages_equals_independent_fit(name):
    cohort = make_cohort(shift=1.0)
    explorer = set_controls(ok.widgets.explore(cohort, name, 2), n_clusters=4)
    assert explorer.error is None
    assert execute_code(explorer, cohort).labels_.equals(explorer.model.labels_)
