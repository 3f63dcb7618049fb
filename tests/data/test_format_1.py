"""A cohort that was prepared with batch="plate" and saved in format 1 must always open."""

import json
from pathlib import Path

import pytest
from pandas.testing import assert_frame_equal

import omicskit as ok

FIXTURE = Path(__file__).parent / "fixtures" / "prepared_format_1.h5mu"
EXPECTED = json.loads(FIXTURE.with_suffix(".json").read_text(encoding="utf-8"))


@pytest.fixture(scope="module", params=["original", "saved again"])
def cohort(request, tmp_path_factory):
    if request.param == "original":
        return ok.read(FIXTURE)
    ok.read(FIXTURE).save(path := tmp_path_factory.mktemp("format_1") / "copy.h5mu")
    return ok.read(path)


def sum_absolute_values(cohort):
    return {name: view.abs().to_numpy().sum() for name, view in cohort.views.items()}


def test_format_1_file_loads_completely(cohort):
    assert sum_absolute_values(cohort) == pytest.approx(EXPECTED["view_sums"])
    assert sum_absolute_values(cohort.source) == pytest.approx(EXPECTED["source_sums"])
    assert len(cohort.notes) == EXPECTED["note_count"]
    assert cohort.clinical.astype(str).to_dict("list") == EXPECTED["clinical"]
    assert cohort.preparation.options == {"batch": "plate"}


def test_format_1_cohort_is_not_prepared_twice(cohort):
    assert ok.prepare(cohort) is cohort
    assert ok.prepare(cohort, batch="plate") is cohort
    for name, view in cohort.preparation.apply(cohort.views).views.items():
        assert_frame_equal(view, cohort.views[name], check_exact=True)


def test_format_1_preparation_reproduces_the_stored_views(cohort):
    for name, view in cohort.preparation.apply(cohort.source).views.items():
        assert_frame_equal(view, cohort.views[name])
