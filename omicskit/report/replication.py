"""The report of `omicskit predict`: a new cohort's labels, and whether each subtype replicates."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import omicskit as ok
from omicskit.classification.classifier import SubtypeClassifier
from omicskit.data.cohort import Cohort
from omicskit.data.notes import Action
from omicskit.errors import InputError, format_count
from omicskit.report import inputs
from omicskit.report.findings import format_note
from omicskit.report.methods_text import insert_citations
from omicskit.report.writer import Report
from omicskit.results import UNASSIGNED
from omicskit.validate import Replication

_FILES = {
    "labels.csv": "Each sample's subtype and probabilities; -1 is unclassified.",
    "run.json": "The parameters, the versions, and the checksums of the inputs and outputs.",
}


def write_replication_report(
    classifier: str,
    out: str,
    *,
    dataset: str | None = None,
    views: Mapping[str, str] | None = None,
    time: Sequence[str] | None = None,
    event: str | None = None,
    start: str | None = None,
    event_values: Sequence[str] | None = None,
    covariates: Sequence[str] | None = None,
    title: str | None = None,
    show_ids: bool = False,
    random_state: int = 0,
    **read_options: Any,
) -> None:
    """Classify a cohort with the saved `classifier`, and write the results to `out`.

    The parameters are the flags of `omicskit predict`. `read_options` are passed to `ok.read`.
    """
    loaded_classifier = ok.load_classifier(classifier)
    cohort = _read_new_cohort(loaded_classifier, dataset, views, read_options)
    survival_columns = inputs.survival_columns(cohort, time, event, start, event_values, covariates)
    replication = ok.validate.assess_replication(
        loaded_classifier, cohort, random_state=random_state
    )
    replication = replace(replication, survival=None)  # compared below, with the user's columns
    classification = replication.classification
    tables = replication.tables()

    report = Report(cohort, out, show_ids=show_ids)
    report.labels(tables.pop("labels"))
    header = inputs.format_header(title, inputs.get_dataset_name(dataset, views), cohort)
    report.add_header(subtitle="Replication report", **header)
    report.answer(*_summarise_replication(replication))

    report.section("Data")
    report.table("cohort", cohort.summary().rename_axis("view"), "The views of the new cohort")
    if notes := list(dict.fromkeys([*cohort.notes, *replication.notes])):
        report.notes(notes)

    report.section("Classification")
    report.display_table(classification.table, "The matched features and the rule for each view")
    report.figure(
        "probabilities",
        ok.plot.subtype_probabilities(replication, show_ids=show_ids),
        "Each sample's probability of each subtype.",
    )
    _add_replication_section(report, replication)
    for name, table in tables.items():
        report.table(name, table)

    methods = [
        f"We classified {format_count(len(cohort.samples), 'sample')} with omicskit "
        f"{ok.__version__} and the random seed {random_state}.",
        loaded_classifier.methods,
        replication.methods,
    ]
    if survival_columns:
        report.section("Survival")
        with report.if_possible("Survival"):
            survival = ok.describe.survival(
                classification.labels, cohort, **survival_columns, random_state=random_state
            )
            report.add_survival(survival)
            methods.append(survival.methods)
    paragraph, references = insert_citations(methods)
    report.section("Methods", paragraph)
    report.add_references(references)
    report.write_page(_FILES)


def _read_new_cohort(
    classifier: SubtypeClassifier,
    dataset: str | None,
    views: Mapping[str, str] | None,
    options: dict[str, Any],
) -> Cohort:
    """Read the cohort. The signature's feature names resolve an ambiguous orientation."""
    try:
        return inputs.read_cohort(dataset, views, **options)
    except InputError:
        signatures = [names for _, names in classifier.signature_.groupby("view")["feature"]]
        for orientation in () if "samples" in options else ("columns", "rows"):
            with suppress(InputError):
                cohort = inputs.read_cohort(dataset, views, samples=orientation, **options)
                if all(
                    any(names.isin(view.columns).mean() > 0.5 for names in signatures)
                    for view in cohort.views.values()
                ):
                    return cohort
        raise


def _summarise_replication(replication: Replication) -> tuple[str, dict[str, str]]:
    table = replication.table
    points = {"Classification": replication.classification.summary}
    if warnings := [note for note in replication.notes if note.action == Action.WARN]:
        points["Warnings"] = " ".join(f"{format_note(note)}." for note in warnings)
    for name, row in table.iterrows():
        verdict = "replicates" if row["replicated"] else f"does not replicate: {row['reason']}"
        points[f"Subtype {name}"] = f"{format_count(row['n_samples'], 'sample')}; {verdict}."
    return f"Subtypes that replicate: {table['replicated'].sum()} of {len(table)}.", points


def _add_replication_section(report: Report, replication: Replication) -> None:
    report.section(
        "Replication",
        "A subtype replicates if its samples in the new cohort are more coherent, and their "
        "centroid is closer to the training centroid, than under permuted signatures.",
    )
    for caption, table in replication.get_display_tables().items():
        report.display_table(table, caption or "Replication of each subtype")
    if (replication.classification.labels == UNASSIGNED).all():
        return
    report.figure(
        "proportions",
        ok.plot.subtype_proportions(replication),
        "Subtype proportions in the training cohort and among the classified new samples.",
    )
    report.figure(
        "in_group_proportions",
        ok.plot.in_group_proportions(replication),
        "In-group proportion: the proportion of a subtype's samples whose nearest neighbour has "
        "the same subtype, beside its range under permuted signatures.",
    )
    report.figure(
        "centroid_correlations",
        ok.plot.centroid_correlations(replication),
        "Pearson correlation of each training centroid with each centroid of the new cohort.",
    )
    if replication.agreement.notna().all():
        agreement = replication.agreement.to_frame().T
        caption = "Agreement of the predicted subtypes with a clustering of the new cohort by Auto"
        report.table("agreement", agreement, caption)
