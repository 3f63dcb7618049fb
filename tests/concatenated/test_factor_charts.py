"""The charts of factor models."""

import json

import numpy as np
import pytest
import vl_convert
from support import make_cohort

import omicskit as ok

SPECIAL = "</script>v.1['x']\"\\"
BASE = make_cohort(kinds=("continuous", "categorical", "binary"))
COHORT = ok.Cohort(
    {SPECIAL + name: table.add_prefix(SPECIAL) for name, table in BASE.views.items()},
    kinds={SPECIAL + name: kind for name, kind in BASE.kinds.items()},
)
CHARTS = [ok.plot.variance_explained, ok.plot.factors, ok.plot.loadings]


@pytest.mark.parametrize("draw", CHARTS)
@pytest.mark.parametrize("method", [ok.MOFA, ok.MoCluster, ok.IClusterPlus, ok.JNMF])
def test_chart_renders_without_sample_ids_or_script_tags(draw, method):
    views = [name for name, kind in COHORT.kinds.items() if kind in method.kinds]
    spec = draw(method(3).fit(COHORT.subset(views=views))).to_dict()
    assert "S0001" not in json.dumps(spec) and "</script" not in json.dumps(spec)
    assert "<path" in vl_convert.vegalite_to_svg(spec)


def test_loadings_chart_shows_largest_absolute_loadings():
    model = ok.MOFA(3).fit(make_cohort())
    (panel,) = ok.plot.loadings(model, 2, view="b", n_features=4).concat
    expected = model.loadings_["b"]["factor 2"].abs().nlargest(4).index
    assert {row["feature"] for row in panel.data["values"]} == set(expected)


def test_variance_explained_of_principal_components_equals_eigenvalue_fractions():
    table = make_cohort().views["a"]
    singular = np.linalg.svd(table - table.mean(), compute_uv=False)
    actual = ok.MoCluster(3).fit({"a": table}).compute_variance_explained()["a"]
    np.testing.assert_allclose(actual, singular[:2] ** 2 / np.sum(singular**2), rtol=1e-3)


def test_charts_reject_invalid_input():
    model = ok.MoCluster(3).fit(make_cohort())
    for draw in CHARTS:
        with pytest.raises(ok.InputError, match="factor method"):
            draw(ok.SNF(3))
        with pytest.raises(ok.InputError, match="not fitted"):
            draw(ok.MOFA(3))
    with pytest.raises(ok.InputError, match="factor is 3"):
        ok.plot.loadings(model, 3)
    with pytest.raises(ok.InputError, match="view is 'z'"):
        ok.plot.loadings(model, view="z")
