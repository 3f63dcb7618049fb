"""PARADIGM: inference against enumeration, pathway input, and recovery of subtypes."""

import itertools

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import ConvergenceWarning
from support import compute_ari

import omicskit as ok
from omicskit.concatenated._paradigm.activities import INITIAL_TABLE, learn_observation_factors
from omicskit.concatenated._paradigm.evidence import assign_roles
from omicskit.concatenated._paradigm.factor_graph import Factor, FactorGraph
from omicskit.concatenated._paradigm.model import UNOBSERVED, PathwayModel, build_factors
from omicskit.data.io.pathways import as_pathways, read_pathway

TAB = """protein\tMDM2
protein\tTP53
protein\tCDKN1A
complex\tp53 tetramer (complex)
abstract\tcell cycle
MDM2\tTP53\t-a|
TP53\tp53 tetramer (complex)\tcomponent>
p53 tetramer (complex)\tCDKN1A\t-t>
CDKN1A\tcell cycle\t-ap|
"""
EDGES = [("MDM2", -1, "TP53"), ("TP53", 1, "CDKN1A")]


def enumerate_marginals(n_variables, factors, evidence):
    """Compute marginals from the full joint table, with the rules as the paper defines them."""
    states = np.array(list(itertools.product((-1, 0, 1), repeat=n_variables)))
    weights = np.ones(len(states))
    for child, parents, signs, rule, error in factors:
        votes = states[:, parents] * signs
        majority = np.where((votes > 0).sum(axis=1) > (votes < 0).sum(axis=1), 1, -1)
        rules = {"minimum": votes.min(axis=1), "maximum": votes.max(axis=1)}
        expected = rules.get(rule, majority * votes.any(axis=1))
        weights *= np.where(states[:, child] == expected, 1 - error, error / 2)
    joint = weights[:, None] * np.prod(
        [evidence[v, states[:, v] + 1] for v in range(n_variables)], 0
    )
    sums = [[joint[column == state].sum(axis=0) for state in (-1, 0, 1)] for column in states.T]
    return np.array(sums) / joint.sum(axis=0)


def draw_random_tree(rng, n_variables):
    factors, variable_count = [], 1
    while variable_count < n_variables:
        new = list(range(variable_count, min(variable_count + rng.integers(1, 6), n_variables)))
        child, *parents = rng.permutation([rng.integers(variable_count), *new]).tolist()
        rule = rng.choice(["vote", "vote", "minimum", "maximum"])
        signs = rng.choice([-1, 1], len(parents)).tolist()
        factors.append(Factor(child, parents, signs, rule, rng.choice([0, 0.001, 0.1])))
        variable_count += len(new)
    return [factors[i] for i in rng.permutation(len(factors))]


@pytest.mark.parametrize("seed", range(20))
def test_marginals_on_trees_equal_enumeration(seed):
    rng = np.random.default_rng(seed)
    factors, evidence = draw_random_tree(rng, 8), rng.uniform(0.05, 1, (8, 3, 70))
    marginals, converged = FactorGraph(factors).compute_marginals(evidence)
    np.testing.assert_allclose(marginals, enumerate_marginals(8, factors, evidence), atol=1e-9)
    assert converged.all()


LOOPS = {
    "feed-forward": [("A", 1, "B"), ("A", "-ap>", "end"), ("B", "-ap|", "end")],
    "complex": [("A", "-t>", "B"), ("A", "component>", "end"), ("B", "component>", "end")],
    "feedback": [("A", 1, "B"), ("B", -1, "A"), ("B", "member>", "end")],
    "self-regulation": [("A", "-t>", "A"), ("A", "-t|", "B"), ("B", "-t>", "B"), ("B", 1, "end")],
}


def compute_loop_errors(name, **settings):
    pathway = as_pathways(LOOPS[name])["network"]
    pathway.entities["end"] = "abstract"
    variables, factors = build_factors(pathway, 0.001)
    rng, evidence = np.random.default_rng(0), np.ones((len(variables), 3, 20))
    for gene, level in itertools.product("AB", ("cnv", "mrna")):
        evidence[variables[gene, level]] = INITIAL_TABLE[:, rng.integers(3, size=20)]
    marginals, converged = FactorGraph(factors, **settings).compute_marginals(evidence)
    assert converged.all()
    return np.abs(marginals - enumerate_marginals(len(variables), factors, evidence))


@pytest.mark.parametrize("name", LOOPS)
def test_small_loops_are_exact(name):
    assert compute_loop_errors(name).max() < 1e-6


@pytest.mark.parametrize("seed", range(10))
def test_random_graphs_with_many_loops_are_exact(seed):
    rng = np.random.default_rng(seed)
    factors, evidence = (
        draw_random_tree(rng, 8) + draw_random_tree(rng, 6),
        rng.uniform(0.05, 1, (8, 3, 5)),
    )
    factors = [factor._replace(error=0.05) for factor in factors]
    marginals, _ = FactorGraph(factors).compute_marginals(evidence)
    np.testing.assert_allclose(marginals, enumerate_marginals(8, factors, evidence), atol=1e-8)


@pytest.mark.parametrize("name", ["feed-forward", "complex"])
def test_loopy_propagation_is_close_without_feedback(name):
    assert 1e-6 < compute_loop_errors(name, exact_size=0).mean() < 0.02


def test_activity_signs_match_edge_signs(tmp_path):
    (tmp_path / "p53.tab").write_text(TAB, encoding="utf-8")
    model = PathwayModel(read_pathway(tmp_path / "p53.tab"), 0.001)
    observations = np.full((3, 3, 3), UNOBSERVED)
    observations[:2, model.genes.index("MDM2"), 0] = 0  # deleted, so TP53 is not inhibited
    observations[:2, model.genes.index("MDM2"), 1] = 2
    tables = {"cnv": INITIAL_TABLE, "mrna": INITIAL_TABLE}
    signs = pd.DataFrame(
        model.infer_activities(observations, tables)[0].round(4), columns=model.entities
    )
    signs = np.sign(signs[["MDM2", "TP53", "p53 tetramer (complex)", "CDKN1A", "cell cycle"]])
    assert signs.to_numpy().tolist() == [[-1, 1, 1, 1, -1], [1, -1, -1, -1, 1], [0] * 5]


def test_target_mrna_informs_unmeasured_regulator_only_if_edges_act_on_mrna():
    rng = np.random.default_rng(0)
    regulator, targets = rng.choice([-1, 1], 60), ["A", "B", "C", "D"]
    values = 2 * regulator[:, None] * [1, 1, 1, -1] + rng.normal(size=(60, 4))
    views = {"mrna": pd.DataFrame(values, columns=targets)}
    edges = [("TF", sign, target) for sign, target in zip([1, 1, 1, -1], targets, strict=True)]
    default, published = (
        ok.PARADIGM(2, pathways=edges, **options).fit(views).activities_["network", "TF"]
        for options in ({}, {"edge_target": "activity"})
    )
    assert np.corrcoef(default, regulator)[0, 1] > 0.7
    assert published.abs().max() < 1e-4


def test_typed_pathway_keeps_its_activity_edges(tmp_path):
    (tmp_path / "p53.tab").write_text(TAB, encoding="utf-8")
    values = np.random.default_rng(0).normal(size=(20, 3))
    views = {"mrna": pd.DataFrame(values, columns=["MDM2", "TP53", "CDKN1A"])}
    default, published = (
        ok.PARADIGM(2, pathways=tmp_path, **options).fit(views).activities_
        for options in ({}, {"edge_target": "activity"})
    )
    pd.testing.assert_frame_equal(default, published)


def test_warns_when_em_reaches_max_iter():
    cohort = simulate_cohort()
    with pytest.warns(ConvergenceWarning, match="PARADIGM"):
        assert create_model(cohort, max_iter=1, n_permutations=0).fit(cohort).n_iter_ == 1


def test_em_learns_which_view_is_noisy():
    rng = np.random.default_rng(0)
    hidden = rng.integers(3, size=(2, 3000))
    reliability = np.array([0.9, 0.9, 0.4])[:, None, None]
    observed = np.where(
        rng.random((3, 2, 3000)) < reliability, hidden, rng.integers(3, size=(3, 2, 3000))
    )
    models = {"p": PathwayModel(as_pathways([("A", 1, "B")])["network"], 0.001)}
    tables = learn_observation_factors(models, {"p": observed}, 50, 0.01).tables
    learned = [np.diag(table).mean() for table in tables.values()]
    np.testing.assert_allclose(
        learned, reliability.ravel() + (1 - reliability.ravel()) / 3, atol=0.04
    )


def simulate_cohort(seed=0, views=("cnv", "mrna", "protein"), **settings):
    widths = dict.fromkeys(views, 150)
    return ok.simulate.clusters(n_features=widths, pathways=10, random_state=seed, **settings)


def create_model(cohort, k=3, **settings):
    return ok.PARADIGM(k, pathways=cohort.network, gene_sets=cohort.gene_sets, **settings)


@pytest.mark.parametrize("views", [("mrna",), ("cnv", "mrna"), ("cnv", "mrna", "protein")])
def test_recovers_subtypes_and_shifted_pathways(views):
    cohort = simulate_cohort(len(views), views)
    model = create_model(cohort, None).fit(cohort)
    assert model.n_clusters_ == 3 and compute_ari(model.labels_, cohort.clinical["subtype"]) > 0.85
    informative = cohort.informative["mrna"]
    shifted = {name for name, genes in cohort.gene_sets.items() if informative[genes].any()}
    assert set(model.pathways_["coordination"].nlargest(len(shifted)).index) == shifted
    assert model.matched_genes_.to_dict() == dict.fromkeys(views, 150)


def test_null_is_calibrated_on_noise():
    cohort = simulate_cohort(shift=0)
    model = create_model(cohort, filter_pathways=True).fit(cohort)
    z = model.z_scores_.to_numpy()
    assert abs(z.mean()) < 0.05 and z.std() == pytest.approx(1, abs=0.05)
    assert model.pathways_["clustered"].all()


def test_accepts_missing_values_and_absent_views():
    cohort = simulate_cohort(absent=0.2, missing=0.1)
    assert compute_ari(create_model(cohort).fit_predict(cohort), cohort.clinical["subtype"]) > 0.8


def test_uses_normal_samples_as_baseline():
    rng = np.random.default_rng(0)
    ids = [f"TCGA-AA-{i:04}-{kind}" for kind in ("01", "11") for i in range(20)]
    table = pd.DataFrame(rng.normal(size=(40, 3)), ids, ["MDM2", "TP53", "CDKN1A"])
    table.iloc[:20, 0] += 6
    model = ok.PARADIGM(2, pathways=EDGES).fit({"mrna": table})
    assert (model.activities_["network", "MDM2"] > 0).all()
    assert any("20 normal samples" in note for note in model.notes_)


@pytest.mark.parametrize(
    "setting",
    [
        {"epsilon": 0.2},
        {"max_iter": 0},
        {"filter_pathways": True},
        {"edge_target": "activity"},
        {"edge_error": 0.05},
        {"clustering": "average"},
    ],
)
def test_each_parameter_changes_labels(setting):
    cohort = simulate_cohort(views=("cnv", "mrna"))
    default, changed = (create_model(cohort, 6, **options).fit(cohort) for options in ({}, setting))
    assert not default.labels_.equals(changed.labels_)


def test_fits_meta_network_with_hallmark_sets(load):
    cohort = load("gbm")
    network, sets = ok.datasets.meta_network(), ok.datasets.gene_sets("hallmark")
    model = ok.PARADIGM(4, pathways=network, gene_sets=sets, n_permutations=100).fit(cohort)
    assert np.isfinite(model.activities_.to_numpy()).all()
    assert model.matched_genes_["mrna"] == len(model.features_["mrna"]) > 100
    assert model.pathways_["converged"].mean() > 0.95


@pytest.mark.slow
def test_reads_edges_from_r_file():
    network = ok.datasets.meta_network()
    from_file = read_pathway(ok.datasets.locate("pathways/meta_network.RData"))
    assert set(as_pathways(network)["network"].edges) < set(from_file.edges)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", "source,interaction,target\nMDM2,-1,TP53\nTP53,1,CDKN1A\n"),
        (
            "a.csv",
            '\ufeff"","Target","Source","Sign"\r\n1,TP53,MDM2,-1.0\r\n2,CDKN1A,TP53,+1\r\n,,,\r\n',
        ),
        ("a.csv", "from;to;effect\nMDM2;TP53;inhibition\nTP53;CDKN1A;activation\n"),
        ("a.sif", "# p53\nMDM2 -1 TP53\n\nTP53  1 CDKN1A \n"),
        ("a.tsv", "MDM2\tTP53\t-1\nTP53\tCDKN1A\t1\n"),
        ("a.tab", "protein\tMDM2\t\nMDM2\tTP53\t-a|\nTP53\tCDKN1A\t-a>\n"),
    ],
)
def test_reads_edge_file_variants(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    expected = {"a": as_pathways(EDGES)["network"]}
    assert as_pathways(tmp_path / name) == as_pathways(tmp_path) == expected


def test_gene_sets_partition_network():
    sets = {"first": ["mdm2", "tp53", "EGFR"], "apart": ["MDM2", "CDKN1A"]}
    assert as_pathways(EDGES, sets) == as_pathways({"first": EDGES[:1]})


def test_infers_roles_from_view_names():
    names = ["GISTIC_calls", "RNA-seq", "miRNA expression", "protein expression", "methylation"]
    expected = {"GISTIC_calls": "cnv", "RNA-seq": "mrna", "protein expression": "protein"}
    assert assign_roles(names, None) == expected


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"pathways": None}, "needs pathways"),
        ({"pathways": "absent.tab"}, "absent.tab does not exist"),
        ({"pathways": {"set": ["MDM2", "TP53"]}}, "gene_sets="),
        ({"pathways": [("MDM2", "binds", "TP53")]}, "binds"),
        ({"pathways": [("7157", 1, "4193")]}, "match almost no feature"),
        ({"gene_sets": {"set": ["EGFR"]}}, "No edge joins"),
        ({"roles": {"rna": "mrna"}}, "'rna'"),
        ({"roles": {"mrna": "methylation"}}, "'cnv', 'mrna', 'protein'"),
        ({"roles": {}}, "roles="),
        ({"epsilon": 0}, "epsilon"),
        ({"n_permutations": 3}, "at least 20"),
    ],
)
def test_invalid_input_raises_input_error(settings, message):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(12, 2)), columns=["MDM2", "TP53"])
    with pytest.raises(ok.InputError, match=message):
        ok.PARADIGM(2, **{"pathways": EDGES, **settings}).fit({"mrna": table})


def test_view_support_excludes_view_without_role():
    widths = {"mrna": 120, "cnv": 120, "methylation": 50}
    cohort = ok.simulate.clusters(n_features=widths, pathways=10)
    model = ok.PARADIGM(3, pathways=cohort.network, gene_sets=cohort.gene_sets, n_permutations=0)
    assert list(ok.validate.view_support(model, cohort).table.index) == ["mrna", "cnv"]
