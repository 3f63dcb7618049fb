"""Each assay is recognised with and without a telling name, and keeps its groups."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from support import compute_ari

import omicskit as ok
from omicskit.data.notes import Action
from omicskit.data.prepare import compute_library_sizes, normalised

SAMPLE_COUNT = 60
GROUPS = pd.Series(np.arange(SAMPLE_COUNT) % 2)
IS_HIGH = GROUPS.to_numpy()[:, None]


def make_counts(rng, feature_count=300, level=4):
    means = rng.lognormal(level, 2, feature_count) * rng.lognormal(0, 0.4, (SAMPLE_COUNT, 1))
    return rng.poisson(means * rng.gamma(5, 0.2, means.shape))


def make_lognormal(rng, feature_count, level, spread=1.5):
    means = rng.normal(level, spread, feature_count)
    return rng.lognormal(means, 0.4, (SAMPLE_COUNT, feature_count))


def make_scores(rng, low, high, maximum, feature_count=12):
    values = rng.normal(np.where(IS_HIGH, high, low), maximum / 12, (SAMPLE_COUNT, feature_count))
    return values.clip(0, maximum).round()


def make_taxon_counts(rng, depths, feature_count=200):
    abundances = rng.lognormal(rng.normal(0, 2.5, feature_count), 1.5, (len(depths), feature_count))
    return rng.multinomial(depths, abundances / abundances.sum(axis=1, keepdims=True))


def name_cytokines(values):
    """Integers alone cannot distinguish rounded concentrations from the counts of a gene panel."""
    return pd.DataFrame(values).add_prefix("IL-")


def close_rows(values, total):
    return total * values / values.sum(axis=1, keepdims=True)


def make_proportions(rng, total=1):
    return close_rows(make_taxon_counts(rng, [5000] * SAMPLE_COUNT), total)


# name: (assay, generator)
VIEWS = {
    "mrna": ("read_counts", make_counts),
    "rsem": ("read_counts", lambda rng: make_counts(rng) + 0.5 * (rng.random((60, 300)) < 0.3)),
    "tpm": ("expression", lambda rng: close_rows(make_counts(rng), 1e6)),
    "fpkm": ("expression", lambda rng: make_counts(rng) / rng.uniform(5, 50, 300)),
    "log_tpm": ("normalised", lambda rng: np.log2(close_rows(make_counts(rng), 1e4) + 1)),
    "log_mirna": ("normalised", lambda rng: np.log2(make_counts(rng, level=-2) / 1.3 + 1)),
    "protein": ("intensity", lambda rng: make_lognormal(rng, 300, 16)),
    "metabolite_peak_areas": ("intensity", lambda rng: make_lognormal(rng, 60, 12).round()),
    "protein_ratios": ("normalised", lambda rng: rng.normal(size=(60, 300))),
    "genera": ("relative_abundance", make_proportions),
    "species": ("relative_abundance", lambda rng: make_proportions(rng, 100).round(3)),
    "taxa_subset": ("relative_abundance", lambda rng: make_proportions(rng)[:, :120]),
    "methylation": ("methylation", lambda rng: rng.beta(0.5, 0.8, (60, 300))),
    "cnv": ("copy_number", lambda rng: rng.choice([0, 1, 2, 2, 2, 3, 4, 9], (60, 300))),
    "gistic": ("copy_number", lambda rng: rng.integers(-2, 3, (60, 300))),
    "cytokines": ("concentration", lambda rng: make_lognormal(rng, 25, 3)),
    "rounded_elisa": (
        "concentration",
        lambda rng: name_cytokines(make_lognormal(rng, 25, 4).round()),
    ),
    "metabolites_mM": ("concentration", lambda rng: make_lognormal(rng, 63, -2, 1.7)),
    "median_scaled_metabolites": ("concentration", lambda rng: rng.lognormal(0, 0.8, (60, 100))),
    "h_scores": ("score", lambda rng: make_scores(rng, 80, 190, 300)),
    "ihc": ("score", lambda rng: make_scores(rng, 20, 60, 100)),
    "mutations": ("mutation", lambda rng: rng.random((60, 300)) < 0.05),
}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", VIEWS)
def test_assay_is_inferred_with_and_without_the_view_name(name, seed):
    expected, generate = VIEWS[name]
    values = generate(np.random.default_rng(seed))
    assert ok.Cohort({name: values}).assays == {name: expected}
    assert ok.Cohort({"x": values}).assays == {"x": expected}


@pytest.mark.parametrize("view_name", ["x", "protein"])
@pytest.mark.parametrize(
    "generate",
    [
        lambda rng: make_scores(rng, 80, 190, 300),
        lambda rng: make_scores(rng, 80, 190, 300, feature_count=4),
        lambda rng: 5 * make_scores(rng, 3, 25, 60, feature_count=30),
        lambda rng: make_scores(rng, 20, 60, 100),
        lambda rng: make_scores(rng, 8, 40, 100, feature_count=30),
        lambda rng: make_lognormal(rng, 25, 3) * 4**IS_HIGH,
        lambda rng: name_cytokines((make_lognormal(rng, 25, 4) * 4**IS_HIGH).round()),
        lambda rng: (
            (values := make_lognormal(rng, 25, 3) * 4**IS_HIGH)
            * (values > np.quantile(values, 0.3, axis=0))
        ),
    ],
)
def test_shift_of_a_whole_panel_is_preserved(generate, view_name):
    prepared = ok.prepare({view_name: generate(np.random.default_rng(0))})
    assert compute_ari(ok.Concatenation(2).fit(prepared).labels_, GROUPS) > 0.85


@pytest.mark.parametrize("unit", [1e-3, 1e3, 1e6])
def test_concentrations_do_not_depend_on_the_unit(unit):
    values = make_lognormal(np.random.default_rng(0), 63, 2, 2.2).round(2)
    expected, actual = (ok.prepare({"x": values * factor}).views["x"] for factor in (1, unit))
    assert actual.shape == expected.shape == values.shape
    if unit < 1e6:  # values that large are peak areas, which get size factors
        assert np.allclose(actual - actual.mean(), expected - expected.mean())


def test_composition_gets_centred_log_ratios():
    proportions = pd.DataFrame([[0.5, 0.25, 0.25], [0.125, 0.375, 0.5], [0.1, 0.1, 0.8]])
    expected = np.log2(proportions).sub(np.log2(proportions).mean(axis=1), axis=0)
    for total in (1, 100):
        assert_frame_equal(ok.prepare(total * proportions).views["view1"], expected)


def test_new_profile_may_omit_undetected_taxa():
    taxa = pd.DataFrame(make_proportions(np.random.default_rng(0)))
    prepared = ok.prepare({"taxa": taxa})
    sample = taxa.loc[[3], taxa.loc[3] > 0]
    actual = prepared.preparation.apply({"taxa": sample}).views["taxa"]
    assert_frame_equal(actual, prepared.views["taxa"].loc[[3]])
    with pytest.raises(ok.InputError, match="none of the features"):
        prepared.preparation.apply({"taxa": sample.add_prefix("other")})


@pytest.mark.parametrize(("name", "is_closed"), [("taxa", False), ("taxa", True), ("x", False)])
def test_depth_of_sparse_counts_is_not_a_subtype(name, is_closed):
    counts = make_taxon_counts(np.random.default_rng(0), np.where(GROUPS, 10_000, 1000), 400)
    prepared = ok.prepare({name: close_rows(counts, 1) if is_closed else counts})
    assert abs(compute_ari(ok.SNF(2).fit(prepared).labels_, GROUPS)) < 0.1


def make_lineage_table(names, leaves):
    """Give each lineage the sum of the `leaves` that start with it."""
    values = make_lognormal(np.random.default_rng(0), len(leaves), 0)
    table = pd.DataFrame(close_rows(values, 100), columns=leaves)
    return pd.DataFrame({name: table.filter(like=name).sum(axis=1) for name in names})


def test_nested_ranks_are_reduced_to_species():
    species = [f"k__B|p__P{index % 2}|s__S{index}" for index in range(6)]
    strains = [f"{name}|t__T" for name in species]
    table = make_lineage_table(["k__B", "k__B|p__P0", "k__B|p__P1", *species, *strains], strains)
    cohort = ok.Cohort({"x": table})
    assert list(cohort.views["x"]) == species
    assert np.allclose(cohort.views["x"].sum(axis=1), 100)
    assert [(note.action, len(note.features)) for note in cohort.notes] == [(Action.DROP, 9)]


def test_partly_classified_lineages_are_kept():
    names = ["d__B", "d__B;p__P", *(f"d__B;p__P;g__G{index}" for index in range(6))]
    values = close_rows(make_lognormal(np.random.default_rng(0), 8, np.arange(8), 0), 1)
    assert ok.Cohort({"x": pd.DataFrame(values, columns=names)}).views["x"].shape[1] == 8


def test_declared_assay_selects_the_kind_and_the_transformation():
    counts = make_counts(np.random.default_rng(0))
    cohort = ok.Cohort({"x": counts}, assays={"x": "concentration"})
    assert cohort.kinds == {"x": "continuous"}
    assert compute_library_sizes(cohort).empty
    is_detected = counts > 0
    assert np.allclose(
        normalised(cohort).views["x"].to_numpy()[is_detected], np.log2(counts[is_detected])
    )
    unchanged = ok.prepare(ok.Cohort({"x": counts + 0.5}, assays={"x": "normalised"}))
    assert np.array_equal(unchanged.views["x"], counts + 0.5)


@pytest.mark.parametrize("assay", ["read_counts", "expression", "intensity", "concentration"])
def test_logged_values_are_not_logged_again(assay):
    values = np.log2(make_lognormal(np.random.default_rng(0), 100, 12))
    assert np.allclose(ok.prepare(ok.Cohort({"x": values}, assays={"x": assay})).views["x"], values)


@pytest.mark.parametrize(
    ("assays", "message"),
    [
        ({"y": "score"}, "view named in assays"),
        ({"x": "rna"}, "must be one of 'read_counts'"),
        ({"x": "relative_abundance"}, r"contains -1.5 at sample 0.*assays=\{'x': 'normalised'\}"),
    ],
)
def test_invalid_assays_are_rejected(assays, message):
    with pytest.raises(ok.InputError, match=message):
        ok.Cohort({"x": np.array([[-1.5, 2], [3, 4]])}, assays=assays)
