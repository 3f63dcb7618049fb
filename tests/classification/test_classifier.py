"""`SubtypeClassifier` and `predict` on simulated cohorts, whose subtypes are known."""

import json

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from sklearn.exceptions import NotFittedError
from support import make_cohort

import omicskit as ok

FEATURES = [f"G{index:04}" for index in range(200)]
BASELINE = np.random.default_rng(0).normal(8, 2, 200)
EFFECTS = np.random.default_rng(1).normal(0, 0.7, (4, 200))
NAMES = np.array(["basal", "luminal", "stromal", "novel"])


def simulate_expression(sizes, seed, effect_size=1.0):
    """Return log expression with a feature-specific baseline, and the subtype of each sample."""
    codes = np.repeat(np.arange(len(sizes)), sizes)
    noise = np.random.default_rng(seed).normal(size=(len(codes), 200))
    samples = [f"P{seed}_{index:05}" for index in range(len(codes))]
    table = pd.DataFrame(BASELINE + effect_size * EFFECTS[codes] + noise, samples, FEATURES)
    return table, pd.Series(NAMES[codes], samples)


def compute_z_scores(table):
    return (table - table.mean()) / table.std()


def apply_platform_effects(table):
    rng = np.random.default_rng(2)
    return table * rng.uniform(0.5, 1, 200) + rng.normal(0, 1, 200)


def shuffle_features(table):
    return table.set_axis(np.random.default_rng(3).permutation(table.columns), axis=1)


TRAINING, TRAINING_LABELS = simulate_expression([30, 60, 30], seed=10)
NEW, NEW_LABELS = simulate_expression([20, 30, 20], seed=11)
PLATFORMS = {
    "z-scores": compute_z_scores,
    "median-centred": lambda table: table - table.median(),
    "offset": lambda table: table - 5,
    "linear": lambda table: 2**table,
    "array": apply_platform_effects,
}


@pytest.fixture(scope="module")
def classifier():
    return ok.SubtypeClassifier().fit({"mrna": TRAINING}, TRAINING_LABELS)


@pytest.fixture(scope="module")
def model():
    return ok.NEMO(3).fit({"mrna": TRAINING})


def test_training_scale_classifies_each_sample_independently(classifier):
    result = classifier.classify({"mrna": NEW})
    assert result.table["rule"].item() == "training scale"
    assert (result.labels == NEW_LABELS).all() and classifier.cv_accuracy_ == 1
    assert result.summary == "Classified 70 of 70 samples (basal: 20, luminal: 30, stromal: 20)."
    np.testing.assert_allclose(result.probabilities.sum(axis=1), 1)
    assert_frame_equal(classifier.predict_proba(NEW.iloc[5]), result.probabilities.iloc[[5]])


@pytest.mark.parametrize("platform", PLATFORMS)
@pytest.mark.parametrize("sizes", [[20, 30, 20], [0, 50, 15], [50, 5, 5], [20, 0, 20]])
def test_other_platform_is_classified_at_any_proportions(classifier, platform, sizes):
    table, expected = simulate_expression(sizes, seed=12)
    result = classifier.classify({"mrna": PLATFORMS[platform](table)})
    expected_rule = "training scale" if platform == "linear" else "cohort-adjusted"
    assert result.table["rule"].item() == expected_rule
    assert (result.labels == expected.astype(object)).mean() >= 0.95


def test_noisy_or_incomplete_platform_is_not_taken_for_one_subtype():
    classifier = ok.SubtypeClassifier().fit(make_cohort(), "subtype")
    new, rng = make_cohort(seed=1), np.random.default_rng(0)
    table = new.views["a"] + 9
    for degraded in (
        table + rng.normal(0, 2, table.shape),
        table.mask(rng.random(table.shape) < 0.6),
    ):
        assert (classifier.predict({"a": degraded}) == new.clinical["subtype"]).mean() > 0.9


def test_centred_cohort_is_adjusted_although_training_data_were_centred():
    classifier = ok.SubtypeClassifier().fit(compute_z_scores(TRAINING), TRAINING_LABELS)
    table, expected = simulate_expression([50, 0, 10], seed=12)
    assert (classifier.predict(compute_z_scores(table)) == expected).mean() >= 0.95


def test_rank_rule_is_invariant_to_increasing_transforms(classifier):
    sample = apply_platform_effects(NEW).iloc[[0]]
    result = classifier.classify(sample)
    assert result.table["rule"].item() == "rank-based" and result.labels.item() == "basal"
    assert_frame_equal(classifier.predict_proba(sample**3), result.probabilities)


@pytest.mark.parametrize("transform", [lambda table: table, compute_z_scores])
def test_shuffled_features_are_unclassified(transform):
    classifier = ok.SubtypeClassifier().fit(transform(TRAINING), TRAINING_LABELS)
    with pytest.warns(UserWarning, match="did not use the view"):
        assert (classifier.predict(shuffle_features(transform(NEW))) == -1).all()


def test_samples_of_an_unknown_subtype_are_unclassified(classifier):
    table, expected = simulate_expression([20, 20, 20, 10], seed=13)
    table[expected == "novel"] += EFFECTS[3]
    assert classifier.predict(table).tolist() == expected.replace({"novel": -1}).tolist()


def test_probabilities_are_calibrated():
    classifier = ok.SubtypeClassifier().fit(*simulate_expression([100] * 3, 14, effect_size=0.25))
    table, expected = simulate_expression([500] * 3, 15, effect_size=0.25)
    probabilities = classifier.predict_proba(table)
    accuracy = (probabilities.idxmax(axis=1) == expected).mean()
    assert 0.6 < accuracy < 0.95
    assert probabilities.max(axis=1).mean() == pytest.approx(accuracy, abs=0.06)
    # Centring hides the subtype proportions, and that uncertainty lowers the probabilities.
    probabilities = classifier.predict_proba(compute_z_scores(table))
    assert probabilities.max(axis=1).mean() < (probabilities.idxmax(axis=1) == expected).mean()


def test_cross_validation_is_not_optimistic_on_random_labels():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(100, 2000))).add_prefix("G")
    assert ok.SubtypeClassifier().fit(table, np.arange(100) % 2).cv_accuracy_ < 0.65


def test_sparse_signal_is_found_among_noise_features():
    rng = np.random.default_rng(0)
    labels = rng.choice([3, 5, 8], 400, p=[0.1, 0.3, 0.6])
    table = pd.DataFrame(rng.normal(size=(400, 1000))).add_prefix("G")
    table.iloc[:, :15] += 2 * (np.repeat([3, 5, 8], 5) == labels[:, None])
    classifier = ok.SubtypeClassifier().fit(table.iloc[:150], labels[:150])
    assert (classifier.predict(table.iloc[150:]) == labels[150:]).mean() > 0.95


def test_features_are_matched_by_name_case_or_mapping(classifier):
    subset = NEW.iloc[:, ::-3].mask(np.random.default_rng(0).random((70, 67)) < 0.1)
    assert (classifier.predict({"protein": subset.rename(columns=str.lower)}) == NEW_LABELS).all()
    probes = pd.concat([NEW.add_prefix("a_"), NEW.add_prefix("b_")], axis=1)
    mapping = {probe: probe[2:] for probe in probes}
    assert (classifier.predict(probes, feature_names=mapping) == NEW_LABELS).all()
    with pytest.raises(ok.InputError, match="feature_names"):
        classifier.predict(probes)


def test_copy_number_is_not_matched_to_an_expression_signature(classifier):
    cohort = ok.Cohort({"cnv": compute_z_scores(NEW)}, assays={"cnv": "copy_number"})
    with pytest.raises(ok.InputError, match="No view has enough features"):
        classifier.predict(cohort)


def test_any_subset_of_views_and_kinds_survives_saving(tmp_path):
    kinds = ["continuous", "binary", "count", "categorical"]
    training, new = (make_cohort(widths=(100,) * 4, kinds=kinds, seed=seed) for seed in (0, 1))
    classifier = ok.SubtypeClassifier().fit(training, "subtype")
    classifier.save(tmp_path / "classifier.json")
    loaded = ok.load_classifier(tmp_path / "classifier.json")
    partial = {name: table.iloc[20 * i :] for i, (name, table) in enumerate(new.views.items())}
    for views in (partial, *({name: table} for name, table in new.views.items())):
        assert (loaded.predict(views) == new.clinical["subtype"]).mean() > 0.95
        assert loaded.predict_proba(views).equals(classifier.predict_proba(views))
    assert_frame_equal(loaded.signature_, classifier.signature_)


def test_input_order_does_not_matter(classifier):
    table = TRAINING.sample(frac=1, random_state=0).iloc[:, ::-1]
    reordered = ok.SubtypeClassifier().fit({"mrna": table}, TRAINING_LABELS.iloc[::-1])
    new = compute_z_scores(NEW)
    assert_frame_equal(
        reordered.predict_proba(new.iloc[::-1, ::-1]).iloc[::-1], classifier.predict_proba(new)
    )


def test_saved_file_has_no_sample_id_and_no_small_subtype(tmp_path):
    labels = TRAINING_LABELS.mask(TRAINING_LABELS.index == "P10_00000", "singleton")
    classifier = ok.SubtypeClassifier().fit({"mrna": TRAINING}, labels)
    classifier.save(tmp_path / "classifier.json")
    text = (tmp_path / "classifier.json").read_text(encoding="utf-8")
    assert "P10_" not in text and "singleton" not in text and len(text) < 50_000
    assert "singleton" in classifier.notes_[0]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda document: document.update(version=2), "format version 2"),
        (lambda document: document.update(format="other"), "not a classifier file"),
        (lambda document: document.pop("proportions"), "'proportions' is missing"),
        (lambda document: document["views"]["mrna"]["scale"].pop(), "'scale' must hold"),
        (lambda document: document.update(views=[1]), "is damaged"),
    ],
)
def test_damaged_file_is_rejected(classifier, tmp_path, damage, message):
    path = tmp_path / "classifier.json"
    classifier.save(path)
    document = json.loads(path.read_bytes())
    damage(document)
    path.write_text(json.dumps(document), encoding="utf-8")
    with pytest.raises(ok.InputError, match=message):
        ok.load_classifier(path)


def test_invalid_training_input_is_rejected():
    with pytest.raises(NotFittedError):
        ok.SubtypeClassifier().predict(NEW)
    with pytest.raises(ok.InputError, match="two subtypes"):
        ok.SubtypeClassifier().fit(TRAINING, TRAINING_LABELS.map(lambda _: "same"))
    with pytest.raises(ok.InputError, match="share no sample ID"):
        ok.SubtypeClassifier().fit(TRAINING, NEW_LABELS)


@pytest.mark.parametrize("platform", PLATFORMS)
def test_method_predicts_a_cohort_on_another_scale(model, platform):
    assert model.predict({"mrna": PLATFORMS[platform](TRAINING)}).equals(model.labels_)


def test_method_rejects_data_that_it_cannot_adjust(model):
    with pytest.raises(ok.InputError, match="do not covary"):
        model.predict({"mrna": shuffle_features(NEW)})
    with pytest.raises(ok.InputError, match="fewer than 15 samples.*SubtypeClassifier"):
        model.predict({"mrna": NEW.iloc[:3] - 5})


def test_method_logs_unlogged_abundances():
    linear = {"mrna": 2**TRAINING}
    model = ok.SNF(3).fit(linear)
    assert model.labels_.equals(ok.SNF(3).fit(ok.prepare(linear)).labels_)
    assert "unlogged abundances" in model.notes_[0]
    assert model.predict(linear).equals(model.labels_)
    declared = ok.Cohort(linear, assays={"mrna": "normalised"})
    assert ok.SNF(3).fit(declared).views_.cohort is declared
