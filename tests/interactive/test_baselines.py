import pytest
from sklearn.mixture import GaussianMixture
from support import compute_ari, make_cohort

import omicskit as ok


def test_concatenation_of_one_view_is_a_diagonal_mixture():
    table = make_cohort(300, widths=(20,), shift=2.5).views["a"]
    expected = GaussianMixture(3, covariance_type="diag", n_init=5, random_state=0).fit(table)
    labels = ok.Concatenation(3).fit_predict({"a": table})
    assert compute_ari(labels, labels * 0 + expected.predict(table)) > 0.95


def test_pear_follows_majority_of_views():
    shared, independent = make_cohort(seed=3), make_cohort(widths=(300,), seed=4)
    model = ok.PEAR().fit({**shared.views, "c": independent.views["a"]})
    assert compute_ari(model.labels_, shared.clinical["subtype"]) == 1
    assert compute_ari(model.view_labels_["c"], independent.clinical["subtype"]) == 1


@pytest.mark.parametrize("method", [ok.Concatenation, ok.PEAR])
def test_n_starts_has_effect_and_range(method):
    noise = make_cohort(shift=0)
    assert not method(4, n_starts=1).fit_predict(noise).equals(method(4).fit_predict(noise))
    with pytest.raises(ok.InputError, match="n_starts"):
        method(3, n_starts=0).fit(noise)
