"""Classification across real platforms and cohorts."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import omicskit as ok


def find_directory(variable, name):
    directory = Path(os.environ.get(variable, "")) / name
    if not directory.is_dir():
        pytest.skip(f"{variable} has no directory {name}")
    return directory


@pytest.fixture(scope="module")
def proteomes():
    """Return CPTAC's breast proteomes by gene symbol, and their PAM50 classes."""
    directory = find_directory("OMICSKIT_DATA", "cptac_brca")
    annotation = pd.read_csv(next(directory.glob("*annotation*")), index_col=0)
    path = next(directory.glob("*proteome*"))
    table = pd.read_csv(
        path, sep="\t", header=2, skiprows=range(3, 57), index_col="geneSymbol", low_memory=False
    )
    return table[annotation.index].groupby(level=0).mean().T, annotation["PAM50"]


@pytest.fixture(scope="module")
def breast_classifier(load):
    return ok.SubtypeClassifier().fit(load("brca_mixomics").subset(views="mrna"), "subtype")


@pytest.mark.parametrize(
    "excluded", [[], ["Basal"], ["Her2"], ["LumA"], ["Her2", "LumA"], ["Basal", "Her2"]], ids=str
)
def test_mrna_signature_classifies_proteomes(breast_classifier, proteomes, excluded):
    table, classes = proteomes
    expected = classes[classes.isin(breast_classifier.classes_) & ~classes.isin(excluded)]
    actual = breast_classifier.predict({"protein": table.loc[expected.index]})
    assert (actual == expected.astype(object)).mean() >= 0.9


def test_predict_recovers_labels_of_rescaled_counts(load):
    counts = load("crc_counts").views["mrna"]
    logs = np.log2(counts + 1)
    model = ok.SNF(4).fit({"mrna": logs})
    log_cpm = np.log2(1e6 * counts.div(counts.sum(axis=1), axis=0) + 1)
    for table in (logs, log_cpm, logs - logs.mean(), counts):
        assert (model.predict({"mrna": table}) == model.labels_).mean() >= 0.9
    shuffled = logs.set_axis(np.random.default_rng(0).permutation(logs.columns), axis=1)
    with pytest.raises(ok.InputError, match="do not covary"):
        model.predict({"mrna": shuffled})


def test_ibd_diagnoses_replicate_in_the_validation_cohort():
    def read_cohort(name):
        directory = find_directory("OMICSKIT_COHORTS", name)
        paths = {view: directory / f"{view}.csv.gz" for view in ("species", "metabolite")}
        return ok.read(paths, clinical=directory / "clinical.csv")

    classifier = ok.SubtypeClassifier().fit(read_cohort("ibd_prism"), "label")
    validation = read_cohort("ibd_validation")
    result = ok.validate.assess_replication(classifier, validation, method=None)
    assert result.table["replicated"][["CD", "Control"]].all()
    expected = validation.clinical["label"].astype(object)
    assert (result.classification.labels == expected).mean() > 0.6


def test_centred_cohort_of_one_subtype_is_unclassified(breast_classifier, proteomes):
    table = proteomes[0][proteomes[1] == "LumA"].dropna(axis=1)
    result = breast_classifier.classify({"protein": table - table.mean()})
    assert (result.labels == -1).all() and "single subtype" in result.notes[0]
