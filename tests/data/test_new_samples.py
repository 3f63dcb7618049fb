import pickle

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import omicskit as ok


@pytest.fixture(scope="module")
def cohort():
    rng, samples = np.random.default_rng(0), np.arange(45)
    mean = rng.lognormal(3, 2, 200) * rng.lognormal(0, 0.6, (3, 200))[samples % 3]
    counts = rng.poisson(mean * rng.gamma(10, 0.1, mean.shape) * rng.lognormal(0, 0.5, (45, 1)))
    return ok.Cohort({"rna": counts}, pd.DataFrame({"plate": samples // 15}))


@pytest.mark.parametrize("batch", [None, "plate"])
def test_prepared_tables_are_not_prepared_again(cohort, tmp_path, batch):
    prepared = ok.prepare(cohort, batch=batch)
    model = ok.SNF(n_clusters=3).fit(prepared)
    prepared.save(tmp_path / "prepared.h5mu")
    loaded, saved = pickle.loads(pickle.dumps(model)), ok.read(tmp_path / "prepared.h5mu")
    for new in (cohort, prepared.views, saved, saved.views):
        assert loaded.predict(new).equals(model.labels_)
    subset = prepared.views["rna"].iloc[:2]
    assert_frame_equal(saved.preparation.apply({"rna": subset}).views["rna"], subset)


def test_new_samples_on_another_scale_are_refused(cohort):
    logs = {"rna": np.log2(cohort.views["rna"] + 1)}
    with pytest.raises(ok.InputError, match="'rna' seems to be logged"):
        ok.SNF(n_clusters=3).fit(ok.prepare(cohort)).predict(logs)
    model = ok.SNF(n_clusters=3).fit(logs)
    assert model.predict(cohort).equals(model.labels_)


def test_genes_absent_from_a_new_maf_are_not_mutated(write_file):
    def read_maf(samples):
        lines = [f"G{n % 3}{gene},Splice_Site,s{n}" for n in samples for gene in "abcd"[n % 2 :]]
        text = "\n".join(["Hugo_Symbol,Variant_Classification,Tumor_Sample_Barcode", *lines])
        return ok.read({"x": write_file("x.maf", text)}, feature_names={"G0b": "G0c"})

    model = ok.SNF(n_clusters=3).fit(read_maf(range(45)))
    assert model.predict(read_maf([3]))["s3"] == model.labels_["s3"]


def test_rare_distant_subtype_is_not_mistaken_for_another_scale():
    values = np.random.default_rng(0).normal(size=(201, 30))
    values[-6:] += 30
    model = ok.Concatenation(n_clusters=2).fit(values[:-1])
    assert model.predict(values[-1:]).tolist() == [2]
