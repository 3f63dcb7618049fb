import nbformat
import pytest

import omicskit as ok
from omicskit.data.examples import write_example
from omicskit.report.materials import ROOT, list_materials

RECIPES = [path.stem for path in list_materials("*.ipynb") if path.parent.name == "data_recipes"]


@pytest.fixture(autouse=True)
def use_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run_recipe(name, **parameters):
    """Run a recipe's cells in this process, and return its variables."""
    variables = {}
    for cell in nbformat.read(ROOT / "data_recipes" / f"{name}.ipynb", 4).cells:
        if cell.cell_type == "code":
            exec(cell.source, variables)
            variables |= parameters if "parameters" in cell.metadata.get("tags", ()) else {}
    return variables


@pytest.mark.parametrize("name", RECIPES)
def test_recipe_overwrites_no_file(write_file, name):
    existing = [write_file("mine.h5mu", "cohort"), write_file("mine-2.dropped.csv", "table")]
    assert run_recipe(name, out="mine.h5mu")["path"].name == "mine-3.h5mu"
    assert [path.read_text() for path in existing] == ["cohort", "table"]


def test_simulated_cohort_is_named_as_an_example():
    assert run_recipe("own_tables")["path"].name == "example_study.h5mu"


@pytest.mark.parametrize(
    ("name", "parameter"),
    [("own_tables", "clinical"), ("cbioportal", "labels"), ("proteogenomics", "clinical")],
)
def test_recipe_never_joins_user_files_to_simulated_data(write_file, name, parameter):
    with pytest.raises(ok.InputError, match="never joined"):
        run_recipe(name, **{parameter: str(write_file("mine.csv", "id,age\nP001,50\n"))})


def test_example_is_not_written_beside_user_files(write_file, tmp_path):
    path = write_file("counts.tsv", "mine")
    with pytest.raises(ok.InputError, match="not empty"):
        write_example("own", tmp_path)
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "mine"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "sample_counts", "partner"),
    [
        (
            "cptac_coad/clinical.tsi.gz",
            {"mrna": 106, "mirna": 105, "protein": 97, "phosphosite": 97},
            "mrna",
        ),
        (
            "cptac_brca/prosp-brca-v5.4-public-sample-annotation.csv.gz",
            {"protein": 122, "acetylation": 122, "copy_number": 122},
            "copy_number",
        ),
    ],
    ids=["colon", "breast"],
)
def test_proteogenomic_recipe_reads_real_cptac_files(locate_file, file, sample_counts, partner):
    for path in ok.datasets.files().index:
        if path.startswith(file.partition("/")[0]):
            locate_file(path)
    variables = run_recipe("proteogenomics", folder=locate_file(file).parent)
    cohort = variables["cohort"]
    assert {name: len(view) for name, view in cohort.views.items()} == sample_counts
    assert cohort.assays["protein"] == "normalised"
    assert variables["correlations"][partner]["median"] > 0.1
