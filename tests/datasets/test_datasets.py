import numpy as np
import pandas as pd
import pytest
from sklearn.cluster import KMeans
from support import compute_ari, load_reference

import omicskit as ok

SHAPES = {
    "demo": (200, {"mrna": 300, "methylation": 210, "protein": 90}),
    "brca": (348, {"mrna": 645, "methylation": 574, "mirna": 423, "protein": 171}),
    "brca_mixomics": (150, {"mrna": 200, "mirna": 184, "protein": 142}),
    "brca_mixomics_test": (70, {"mrna": 200, "mirna": 184}),
    "crc_zhang": (153, {"methylation": 182, "mrna": 81, "protein": 93}),
    "crc_cms13": (121, {"mrna": 500, "mutations": 200, "copy_number": 100}),
    "crc_counts": (92, {"mrna": 16863}),
    "kidney": (658, {"mrna": 30, "isoform": 30, "methylation": 30}),
    "lung": (824, {"mrna": 30, "isoform": 30, "methylation": 30}),
    "gbm": (84, {"mutations": 120, "mrna": 1740}),
    "cptac_brca": (122, {"protein": 9771, "acetylation": 9869, "copy_number": 23692}),
    "cptac_coad": (96, {"mrna": 13482, "mirna": 989, "protein": 8067, "phosphosite": 31339}),
    "ibd": (155, {"species": 777, "metabolite": 346}),
    "tara_oceans": (139, {"otu": 356, "gene_family": 638}),
    "nutrimouse": (40, {"mrna": 120, "lipid": 21}),
    "gdsc": (499, {"mrna": 343, "copy_number": 426, "mutations": 68, "drug_response": 7}),
    "scgem": (177, {"mrna": 34, "methylation": 27}),
    "glioma_bredel": (43, {"copy_number": 76, "mrna": 356}),
}
NAMES_WITH_MISSING_VALUES = ("cptac_brca", "cptac_coad", "glioma_bredel")
NAMES_WITH_SURVIVAL = (
    "demo",
    "brca",
    "crc_zhang",
    "crc_cms13",
    "crc_counts",
    "kidney",
    "lung",
    "gbm",
)
CLASS_COUNTS = {
    "cptac_brca": {"LumA": 57, "Basal": 29, "LumB": 17, "Her2": 14, "Normal-like": 5},
    "cptac_coad": {"CMS2": 29, "CMS4": 21, "CMS3": 14, "CMS1": 12},
    "ibd": {"CD": 68, "UC": 53, "Control": 34},
    "tara_oceans": {"SRF": 63, "DCM": 42, "MES": 30, "MIX": 4},
    "nutrimouse": {"wt": 20, "ppar": 20},
    "scgem": {"BJ": 35, "d8": 40, "d16T+": 32, "d24T+": 36, "iPSC": 34},
    "glioma_bredel": {"GBM": 24, "O": 8, "OA": 6, "A": 5},
}


@pytest.mark.parametrize("name", ok.datasets.NAMES)
def test_cohort_has_expected_shape_and_standard_columns(load, name):
    cohort, (sample_count, feature_counts) = load(name), SHAPES[name]
    assert {view: table.shape for view, table in cohort.views.items()} == {
        view: (sample_count, feature_count) for view, feature_count in feature_counts.items()
    }
    assert len(cohort.samples) == sample_count
    has_missing_values = cohort.summary()["missing values"].any()
    assert has_missing_values == (name in NAMES_WITH_MISSING_VALUES)
    assert ok.datasets.get_citation(name)
    clinical = cohort.clinical
    assert name == "gbm" or clinical["subtype"].nunique() > 1
    if name in NAMES_WITH_SURVIVAL:
        assert set(clinical["OS event"].dropna()) == {0, 1}
        assert clinical["OS Time"].min() >= 0 and 1000 < clinical["OS Time"].max() < 10000
        assert set(clinical["sex"].dropna()) == {"female", "male"}
        assert name == "gbm" or set(clinical["stage"].dropna()) == {"I", "II", "III", "IV"}


@pytest.mark.parametrize(("name", "run"), [("brca", "snf"), ("gbm", "lracluster")])
def test_samples_are_in_the_order_of_the_stored_runs(load, name, run):
    assert list(load(name).samples) == list(load_reference(f"{run}.labels", name).index)


def test_subtype_and_event_counts_match_the_sources(load):
    brca, crc = load("brca").clinical, load("crc_zhang").clinical
    assert brca["subtype"].value_counts().tolist() == [154, 81, 66, 42, 5]
    assert (brca["OS event"].sum(), crc["OS event"].sum()) == (36, 31)
    assert crc["subtype"].count() == 132
    assert load("gbm").kinds["mutations"] == "binary"
    assert load("crc_counts").kinds["mrna"] == "count"


@pytest.mark.parametrize("name", CLASS_COUNTS)
def test_class_counts_match_the_sources(load, name):
    assert load(name).clinical["subtype"].value_counts().to_dict() == CLASS_COUNTS[name]


@pytest.mark.parametrize(
    ("name", "view", "marker", "classes"),
    [
        ("cptac_brca", "protein", "ERBB2", {"Her2"}),
        ("cptac_coad", "protein", "TAGLN", {"CMS4"}),
        ("gdsc", "mrna", "MITF", {"skin"}),
        ("scgem", "mrna", "LUM", {"BJ"}),
        ("scgem", "mrna", "SALL4", {"iPSC", "d24T+"}),
        ("ibd", "species", "Faecalibacterium_prausnitzii", {"Control", "UC"}),
    ],
)
def test_known_marker_is_highest_in_its_class(load, name, view, marker, classes):
    cohort = load(name)
    assert cohort.views[view][marker].groupby(cohort.clinical["subtype"]).mean().idxmax() in classes


def test_gbm_segments_show_gain_of_7_and_loss_of_10(load):
    segments = ok.prepare(load("gbm")).segments["copy_number"]
    assert set(segments["sample"]) == set(load("gbm").samples)
    long_segments = segments[segments["end"] - segments["start"] > 10_000_000]
    means = long_segments.groupby("chromosome")["log2_ratio"].mean().drop(["X", "Y"])
    assert (means.idxmax(), means.idxmin()) == ("7", "10")


def test_days_from_months_agree_with_an_independent_source(load):
    days = load("crc_zhang").clinical["OS Time"].dropna()
    assert (days == ok.datasets.tcga_clinical()["OS Time"][days.index]).mean() > 0.95


@pytest.mark.parametrize("name", ["kidney", "lung"])
def test_inferred_ids_agree_with_histology(load, name):
    from sklearn.neighbors import NearestNeighbors

    cohort = load(name)
    histology = cohort.clinical["subtype"].to_numpy()
    for view in cohort.views.values():
        nearest = NearestNeighbors(n_neighbors=1).fit(view).kneighbors()[1][:, 0]
        assert np.mean(histology[nearest] == histology) > 0.75


def test_mutating_a_loaded_cohort_does_not_affect_the_cache(load):
    expected = load("brca_mixomics").views["mrna"].copy()
    changed = ok.datasets.load("brca_mixomics").views["mrna"]
    changed.iloc[:] = 0
    pd.testing.assert_frame_equal(ok.datasets.load("brca_mixomics").views["mrna"], expected)


def test_demo_loads_offline_and_requires_all_views(monkeypatch, tmp_path):
    monkeypatch.setenv("OMICSKIT_DATA", str(tmp_path))
    demo = ok.datasets.load("demo")
    assert any("simulated" in note for note in demo.notes)
    genes = [gene for members in ok.datasets.gene_sets("demo").values() for gene in members]
    assert sorted(genes) == list(demo.views["mrna"].columns)

    def score_views(views):
        table = pd.concat([(view - view.mean()) / view.std() for view in views], axis=1)
        labels = KMeans(4, n_init=10, random_state=0).fit_predict(table.to_numpy())
        return compute_ari(demo.clinical["subtype"], pd.Series(labels, table.index))

    assert score_views(demo.views.values()) > 0.9
    assert all(0.3 < score_views([view]) < 0.8 for view in demo.views.values())


@pytest.mark.parametrize(
    ("name", "size"), [("hallmark", 50), ("reactome", 2504), ("wikipathways", 457)]
)
def test_gene_sets_have_expected_size(name, size):
    sets = ok.datasets.gene_sets(name)
    assert len(sets) == size
    assert any("TP53" in genes for genes in sets.values())


def test_auxiliary_tables_have_expected_contents():
    network = ok.datasets.meta_network()
    assert len(network) == 19830 and set(network["interaction"]) == {-1, 1}
    lung = ok.datasets.feng_clusters("lung")
    assert set(lung["cluster"]) == {1, 2, 3, 4} and lung["OS Time"].min() >= 0
    assert ok.datasets.crc_rppa().shape == (464, 198)
    assert ok.datasets.crc_gene_symbols()["7157"] == "TP53"
    assert len(ok.datasets.cms_templates()) == 530


@pytest.mark.slow
def test_crc_mutations_cover_both_sites(load):
    mutations = ok.datasets.crc_mutations()
    assert len(mutations) == 367 + 122
    assert mutations.mean().idxmax() == "APC"
    assert load("crc_zhang").samples.isin(mutations.index).sum() == 145


def test_unknown_name_error_lists_the_choices():
    with pytest.raises(ok.InputError, match="brca_mixomics"):
        ok.datasets.load("breast")
    with pytest.raises(ok.InputError, match="hallmark"):
        ok.datasets.gene_sets("kegg")
