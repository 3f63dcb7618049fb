import numpy as np
import pandas as pd
import pytest

import omicskit as ok
from omicskit.data.examples import write_example
from omicskit.data.folders import find, unpack
from omicskit.data.io.gene_sets import match_gene_sets


def join_with_tabs(*lines):
    return "".join(line.replace(",", "\t") + "\n" for line in lines)


def read_view(path, **options):
    return ok.read({"x": path}, **options).views["x"]


A, B = "TCGA-AB-0001-01A", "TCGA-AB-0002-01A"
FORMATS = {
    "GCT": join_with_tabs("#1.2", "2,2", "Name,Description,a,b", "f,na,1,2", "g,na,3,4"),
    "GCT 1.3": join_with_tabs("#1.3", "2,2,1,1", "id,n,a,b", "age,na,50,60", "f,7,1,2", "g,8,3,4"),
    "featureCounts": join_with_tabs(
        "# Program:featureCounts v2.0.1",
        "Geneid,Chr,Start,End,Strand,Length,out/a.sorted.bam,out/b_Aligned.sortedByCoord.out.bam",
        "f,1;1,5;9,7;12,+;+,100,1,2",
        "g,2,5,7,-,3,3,4",
    ),
    "GISTIC": join_with_tabs(
        "Gene Symbol,Locus ID,Cytoband,a,b", "f,11,1p36,1,2", "g,-12,1p35,3,4"
    ),
    "cBioPortal": join_with_tabs("#note", "Hugo_Symbol,Entrez_Gene_Id,a,b", "f,11,1,2", "g,,3,4"),
    "long": join_with_tabs("Hugo_Symbol,Sample_Id,Value", "g,b,4", "f,a,1", "f,b,2", "g,a,3"),
    "Xena": join_with_tabs(f"sample,{A},{B}", "f,1,2", "g,3,4"),
    "Firehose RSEM": join_with_tabs(
        f"Hybridization REF,{A},{A},{A},{B},{B},{B}",
        "gene_id" + ",raw_count,scaled_estimate,transcript_id" * 2,
        "f|1,1,1e-6,uc1.1,2,1e-6,uc1.1",
        "g|2,3,1e-6,uc2.1,4,1e-6,uc2.1",
    ),
    "Firehose methylation": join_with_tabs(
        "Hybridization REF" + f",{A}" * 4 + f",{B}" * 4,
        "Composite Element REF" + ",Beta_value,Gene_Symbol,Chromosome,Genomic_Coordinate" * 2,
        "f,1,RBL2,16,534,2,RBL2,16,534",
        "g,3,,X,371,4,,X,371",
    ),
}


@pytest.mark.parametrize("format_name", FORMATS)
def test_portal_formats_give_expected_values(write_file, format_name):
    view = read_view(write_file("x.txt", FORMATS[format_name]))
    assert view.to_dict("list") == {"f": [1, 2], "g": [3, 4]}
    assert list(view.index) in (["a", "b"], [A[:12], B[:12]])


def test_gistic_lesions_are_read_once(write_file):
    text = join_with_tabs(
        "Unique Name,Descriptor,q values,Amplitude Threshold,a,b,",
        "Amplification Peak  1,1q21,0.01,0: t<0.1,0,2,",
        "Amplification Peak  1 - CN values,1q21,0.01,Actual Copy Change Given,0.02,1.3,",
    )
    assert read_view(write_file("x.txt", text)).to_dict("list") == {
        "Amplification Peak 1 1q21": [0, 2]
    }


def test_transposed_firehose_clinical_table_is_joined(write_file):
    clinical = join_with_tabs(
        "admin.batch_number,1.0,2.0",
        "patient.bcr_patient_barcode,tcga-ab-0002,tcga-ab-0001",
        "patient.days_to_death,NA,120",
    )
    cohort = ok.read({"x": write_file("x.txt", FORMATS["Xena"])}, write_file("c.txt", clinical))
    assert cohort.clinical.loc[A[:12], "patient.days_to_death"] == 120


MAF = join_with_tabs(
    "#version 2.4",
    "Hugo_Symbol,Variant_Classification,Tumor_Sample_Barcode",
    *["TP53,Missense_Mutation,a", "TP53,Splice_Site,a", "KRAS,Silent,b", "KRAS,In_Frame_Del,c"],
)


def test_maf_distinguishes_silent_from_absent(write_file):
    rna = write_file("rna.csv", "id,a,b,c,d\nf,1.5,2,3,4\ng,1,2,3,5\n")
    cohort = ok.read({"rna": rna, "maf": write_file("x.maf", MAF)})
    assert cohort.kinds["maf"] == "binary"
    assert cohort.views["maf"].T.to_dict("list") == {"a": [0, 1], "b": [0, 0], "c": [1, 0]}
    assert "d" in cohort.samples


def test_gene_absent_from_new_maf_is_zero(write_file):
    prepared = ok.prepare(ok.read({"x": write_file("x.maf", MAF)}))
    new = ok.read({"x": write_file("new.maf", "".join(MAF.splitlines(keepends=True)[:3]))})
    assert prepared.preparation.apply(new).views["x"].loc["a"].to_dict() == {"KRAS": 0, "TP53": 1}


def test_real_maf(locate_file):
    path = locate_file("formats/maf/tcga_laml.maf.gz")
    cohort = ok.read({"x": path}, locate_file("formats/maf/tcga_laml_annot.tsv"))
    assert cohort.views["x"].shape == (193, 1241)
    assert cohort.views["x"].sum().nlargest(3).to_dict() == {"FLT3": 52, "DNMT3A": 48, "NPM1": 33}


def test_real_firehose(locate_file):
    name = "READ.mirnaseq__illuminaga_mirnaseq__bcgsc_ca__Level_3__miR_gene_expression__data"
    view = read_view(locate_file(f"formats/firehose/{name}.data.txt"))
    assert view.shape == (6, 705)
    assert view.loc["TCGA-AF-2691", "hsa-let-7a-1"] == 6081


def test_real_geo(locate_file):
    cohort = ok.read({"x": locate_file("formats/geo/GSE4107_series_matrix.txt.gz")})
    assert cohort.views["x"].shape == (22, 54675)
    assert cohort.clinical.loc["GSM93920", ["Gender", "Age"]].tolist() == ["F", 49]
    with pytest.raises(ok.InputError, match="supplementary"):
        ok.read(locate_file("formats/geo/GSE99709_series_matrix.txt.gz"))


def test_geo_counts_take_their_series_matrix_as_clinical(locate_file, write_file):
    series = locate_file("formats/geo/GSE99709_series_matrix.txt.gz")
    counts = write_file("x.csv", "gene,GSM2650749,GSM2650752\nf,10,20\ng,30,45\n")
    assert ok.read({"x": counts}, series).clinical["treated with"].tolist() == [
        "Vehicle",
        "100ng/ul CNTF",
    ]


def test_real_star_counts(locate_file):
    view = read_view(locate_file("formats/gdc/test_set_1.final.tsv.gz"))
    assert view.shape == (1, 96)
    assert view.iloc[0]["ENSG00000000003.15"] == 429


def test_real_counts_with_a_width_column(locate_file):
    names = ("crc_counts/SRP029880.raw_counts.tsv", "crc_counts/SRP029880.colData.tsv")
    cohort = ok.read({"x": locate_file(names[0])}, locate_file(names[1]))
    assert cohort.views["x"].shape == (10, 19719)
    assert cohort.clinical.loc["CTRL_1"].tolist() == ["normal colon", "CTRL"]


def test_real_cbioportal_clinical_tables(locate_file):
    tables = [locate_file(f"crc_zhang/Clinical_{level}.txt") for level in ("patient", "sample")]
    cohort = ok.read({"x": locate_file("crc_zhang/data_rppa_zscores.txt")}, tables)
    assert len(cohort.samples) == 464
    assert cohort.clinical[["OS_MONTHS", "MSI_SENSOR_SCORE"]].dtypes.tolist() == [float, float]


def test_real_workbook_as_clinical(locate_file):
    workbook = locate_file("tcga_cdr/TCGA-CDR-SupplementalTableS1_v2.xlsx")
    cohort = ok.read({"x": locate_file("feng_results/gene-part.csv")}, workbook)
    assert cohort.views["x"].shape == (20, 20531)
    assert cohort.clinical.loc["TCGA-2F-A9KO", "OS.time"] == 734


def test_cbioportal_study_gives_all_views(tmp_path):
    cohort = ok.read(write_example("cbioportal", tmp_path))
    assert list(cohort.views) == ["mrna", "methylation", "protein", "copy_number", "mutations"]
    assert cohort.views["mrna"].min(axis=None) >= 0  # not the z-scores
    assert cohort.clinical["OS_MONTHS"].notna().all()


def test_cbioportal_meta_files_name_data_files(write_file, tmp_path):
    write_file("meta_study.txt", "name: A study\n")
    write_file("meta_x.txt", "genetic_alteration_type: MRNA_EXPRESSION\ndata_filename: x.txt\n")
    write_file("x.txt", FORMATS["cBioPortal"])
    write_file("data_clinical_sample.txt", join_with_tabs("PATIENT_ID,SAMPLE_ID", "P1,b", "P2,a"))
    write_file(
        "data_clinical_patient.txt", join_with_tabs("PATIENT_ID,AGE", "P1,50", "P2,60", "P3,70")
    )
    assert ok.read(tmp_path).clinical["AGE"].to_dict() == {"a": 60, "b": 50}


def test_gdc_download_is_joined_by_sample_sheet(tmp_path):
    directory = write_example("gdc", tmp_path)
    sheet = pd.read_csv(directory / "gdc_sample_sheet.tsv", sep="\t")
    find(directory, sheet["File Name"][3]).unlink()
    cohort = ok.read(directory)
    original = pd.read_csv(find(directory, sheet["File Name"][0]), sep="\t", comment="#")
    patient = sheet["Case ID"][0]
    assert np.array_equal(cohort.views["mrna"].loc[patient], original["unstranded"][4:])
    assert cohort.views["methylation"].shape == (23, 60)
    assert len(cohort.normals.samples) == 2
    assert sheet["Sample ID"][3] in list(cohort.dropped()["sample"])
    assert set(cohort.clinical["vital_status"]) == {"Alive", "Dead"}


def test_firehose_projects_are_concatenated(tmp_path):
    directory = unpack(write_example("firehose", tmp_path))
    genes, clinical = (sorted(directory.rglob(name)) for name in ("L*genes*.txt", "*picked.txt"))
    cohort = ok.read({"mrna": genes}, clinical)
    assert cohort.views["mrna"].shape == (46, 60)
    assert cohort.clinical["years_to_birth"].notna().all()


def test_lab_study_joins_through_sample_sheet(tmp_path):
    directory = write_example("own", tmp_path)
    files = {"rna": directory / "counts.tsv", "epic": directory / "betas.csv"}
    with pytest.raises(ok.InputError, match="sample_sheet"):
        ok.read(files, directory / "clinical.csv")
    cohort = ok.read(files, directory / "clinical.csv", sample_sheet=directory / "samples.csv")
    assert cohort.sample_map.loc["P002"].tolist() == ["LIB699", "205000000001_R02C01"]
    assert cohort.clinical.loc["P013", "plate"] == "plate 2"
    assert list(cohort.dropped()["sample"]) == ["WATER"]


def test_gene_sets_match_features(write_file):
    path = write_file("sets.gmt", "one\tabout\tTP53\takt1\t\r\nempty\t\tXYZ\n")
    assert match_gene_sets(path, ["TP53", "AKT1 AKT2|Akt"]) == {"one": ["TP53", "AKT1 AKT2|Akt"]}
    with pytest.raises(ok.InputError, match="almost no feature.*feature_names"):
        match_gene_sets(path, ["ENSG01", "ENSG02"])


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("data_expression_median.txt", (526, 6)),
        ("data_methylation_hm27.txt", (311, 8)),
        ("data_cna_discrete.txt", (788, 8)),
        ("data_mutations_extended.maf", (20, 13)),
    ],
)
def test_real_cbioportal_files(locate_file, name, shape):
    assert read_view(locate_file(f"formats/cbioportal/{name}")).shape == shape


def test_salmon_directory_is_read(write_file, tmp_path):
    for sample, reads in (("a", 1.5), ("b", 2.5)):
        rows = ["Name,Length,EffectiveLength,TPM,NumReads", f"f,9,8,7,{reads}", "g,9,8,7,0"]
        write_file(f"{sample}/quant.sf", join_with_tabs(*rows))
    assert read_view(tmp_path)["f"].to_dict() == {"a": 1.5, "b": 2.5}


def test_maf_directory_may_hold_empty_file(write_file, tmp_path):
    write_file("1/x.maf", MAF)
    write_file("2/y.maf", "".join(MAF.splitlines(keepends=True)[:2]))
    assert read_view(tmp_path).shape == (3, 2)


@pytest.mark.parametrize(
    "files", ["a/Aligned.out.bam,b/Aligned.out.bam", "a/hits.bam,b/hits.bam", "a.bam,b.markdup.bam"]
)
def test_featurecounts_samples_are_named_by_path(write_file, files):
    text = join_with_tabs(
        f"Geneid,Chr,Start,End,Strand,Length,{files}", "f,1,1,9,+,9,1,2", "g,1,1,9,+,9,3,4"
    )
    assert list(read_view(write_file("x.txt", text)).index) == ["a", "b"]


def test_xena_effects_are_classified(write_file):
    nonsilent = ["Missense", "Frameshift Deletion", "Stop Gained", "disruptive_inframe_deletion"]
    nonsilent += ["SpliceDonorSNV", "splice_donor_variant&intron_variant", "De_novo_Start_InFrame"]
    silent = ["Synonymous", "stop_retained_variant", "splice_donor_region_variant", "3'UTR"]
    lines = [f"s{n:02},chr1,5,5,A,T,G,{effect}" for n, effect in enumerate(nonsilent + silent)]
    header, no_variant = "sample,chr,start,end,reference,alt,gene,effect", "s99,,-1,-1,,,,"
    view = read_view(write_file("x.tsv", join_with_tabs(header, *lines, no_variant)))
    assert view["G"].tolist() == [1] * 7 + [0] * 5


def test_variant_table_without_effect_is_rejected(write_file):
    row, columns = f"{A},chr1,5,9,A,T,TP53", "reference,alt,gene"
    with pytest.raises(ok.InputError, match="'effect'"):
        read_view(write_file("x.tsv", join_with_tabs(f"sample,chr,start,end,{columns}", row, row)))


def test_clinical_row_of_primary_tumour_is_selected(write_file):
    lines = [f"{A[:12]},{A[:12]}-06,metastasis", f"{A[:12]},{A},primary", f"{B[:12]},{B},primary"]
    clinical = write_file("c.txt", join_with_tabs("PATIENT_ID,SAMPLE_ID,SAMPLE_TYPE", *lines))
    cohort = ok.read({"x": write_file("x.txt", FORMATS["Xena"])}, clinical)
    assert cohort.clinical["SAMPLE_TYPE"].tolist() == ["primary"] * 2
