"""A fit that exceeds the free memory is rejected, using an estimate that bounds its peak."""

import tracemalloc

import pytest
from support import make_cohort

import omicskit as ok
from omicskit import input_validation, memory, registry
from omicskit.input_validation import ProblemSize

SHORT_RUN = {"n_chains": 2, "n_sweeps": 20, "n_starts": 2, "n_repeats": 1, "n_perturbations": 2}
SHORT_RUN |= {"n_steps": 5, "max_rounds": 2, "max_iter": 20}


def measure_peak_memory(model, cohort):
    tracemalloc.start()
    model.fit(cohort)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("wide", [False, True], ids=["tall", "wide and discrete"])
@pytest.mark.parametrize("name", sorted(registry.CLASS_NAME_BY_KEY.keys() - {"paradigm"}))
def test_peak_memory_is_within_estimate(name, wide):
    overrides = SHORT_RUN | {"n_permutations": 20 if name == "jive" else 1}
    model = registry.method(name)([2, 3])
    model.set_params(
        **{key: overrides[key] for key in overrides.keys() & model.get_params().keys()}
    )
    kinds = (model.kinds * 3)[-3:] if wide else None
    model.fit(make_cohort(n=30, kinds=kinds))  # so that imports and compiling are not counted
    cohort = make_cohort(150, 3, (3000,) * 3, kinds) if wide else make_cohort(1000, 3, (200,) * 3)
    assert (
        0.25
        < measure_peak_memory(model, cohort) / model.memory(ProblemSize.from_cohort(cohort))
        < 1.1
    )


@pytest.fixture
def set_free_memory(monkeypatch):
    monkeypatch.setattr(input_validation, "_UNCHECKED_BYTES", 0)
    return lambda size: monkeypatch.setattr(input_validation, "get_free_memory", lambda: size)


def test_memory_error_suggests_only_compatible_methods(set_free_memory):
    cohort = make_cohort(n=300, kinds=["continuous", "binary", "count"])
    set_free_memory(2_500_000)
    with pytest.raises(ok.InputError, match="CIMLR needs about .* for 300 samples") as error:
        ok.CIMLR(3).fit(cohort)
    suggested = str(error.value).rstrip(".").partition("Methods that can: ")[2].split(", ")
    assert (
        "LRAcluster" in suggested and "JNMF" not in suggested
    )  # JNMF is small, but takes no counts
    for name in set(suggested) - {"PARADIGM"}:
        input_validation.check_cohort(getattr(ok, name)(3), cohort)


def test_memory_error_reports_when_no_method_fits(set_free_memory):
    set_free_memory(1000)
    with pytest.raises(ok.InputError, match="No method can"):
        ok.NEMO(3).fit(make_cohort())


@pytest.mark.parametrize(
    ("small", "large"),
    [
        (ok.SNF(3), ok.SNF(3, dtype="float64")),
        (ok.MoCluster(3), ok.MoCluster(3, clustering="ward")),
    ],
)
def test_memory_estimate_depends_on_parameters(small, large, set_free_memory):
    cohort = make_cohort()
    set_free_memory(small.memory(ProblemSize.from_cohort(cohort)))
    small.fit(cohort)
    with pytest.raises(ok.InputError, match="needs about"):
        large.fit(cohort)


def test_paradigm_estimate_includes_pathways(set_free_memory):
    cohort = ok.simulate.clusters(n_features={"mrna": 1000}, pathways=10)
    model = ok.PARADIGM(3, pathways=cohort.network, gene_sets=cohort.gene_sets)
    set_free_memory(measure_peak_memory(model.fit(cohort), cohort))
    with pytest.raises(ok.InputError, match="PARADIGM needs about"):
        model.fit(cohort)


def test_smallest_cgroup_limit_applies(tmp_path, monkeypatch):
    (tmp_path / "cgroup").write_text("0::/hub/student\n", encoding="utf-8")
    for group, limit in (("hub", "5000"), ("hub/student", "max")):
        (tmp_path / group).mkdir()
        (tmp_path / group / "memory.max").write_bytes(f"{limit}\n".encode())
        (tmp_path / group / "memory.stat").write_bytes(b"anon 1000\nfile 3000\nshmem 500\n")
    monkeypatch.setattr(memory, "_CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(memory, "_PROCESS_CGROUP", tmp_path / "cgroup")
    assert (memory.get_total_memory(), memory.get_free_memory()) == (5000, 3500)
