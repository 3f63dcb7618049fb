"""The checks of lessons 1 and 2. A hint refers only to the lines that the student writes."""

import numpy as np
import pandas as pd

from omicskit.report.course import Exercise


def generate_table(rng, row_count, column_count):
    return pd.DataFrame(rng.integers(1, 20, (row_count, column_count)).astype(float))


class JoinViews(Exercise):
    name = "side_by_side"
    hint = "Pass the dict of views to pd.concat, which matches rows by ID."

    def generate_arguments(self, rng, size):
        views = {}
        for index, name in enumerate(["mrna", "protein", "mirna"][: 2 + (size > 4)]):
            patients = [f"P{number}" for number in rng.permutation(size) if number != index]
            table = generate_table(rng, size - 1, 1 + index).set_axis(patients)
            views[name] = table.add_prefix(name)
        return {"views": views}

    @staticmethod
    def solve(views):
        return pd.concat(views, axis=1, join="inner")

    def normalise_result(self, result):
        return result.sort_index(kind="stable") if isinstance(result, pd.DataFrame) else result

    def list_mistakes(self, views):
        yield pd.concat(views, axis=1), 'Patients who lack a view remain. Pass join="inner".'
        for join in ("inner", "outer"):
            yield pd.concat(views, join=join), "The views are stacked as rows. Pass axis=1."


class RandIndex(Exercise):
    name = "rand_index"
    hint = "Build together_in_b from b, compare the two tables, and average over `pairs`."

    def generate_arguments(self, rng, size):
        return {"a": rng.integers(1, 3, size), "b": rng.integers(1, 4, size)}

    @staticmethod
    def solve(a, b):
        agree = (a[:, None] == a) == (b[:, None] == b)
        return agree[np.triu_indices(len(a), 1)].mean()

    def list_mistakes(self, a, b):
        in_a, in_b, pairs = a[:, None] == a, b[:, None] == b, np.triu_indices(len(a), 1)
        yield (in_a != in_b)[pairs].mean(), "That is the fraction of pairs that disagree. Use ==."
        yield (in_a == in_b).mean(), "Each patient is paired with itself. Keep only `pairs`."
        yield (in_a == in_b)[pairs].sum(), "That is a count of pairs. Take the mean."
        yield (a == b).mean(), "That compares labels, which are arbitrary. Compare pairs."
        for combine in (np.logical_and, np.logical_or):
            yield (
                combine(in_a, in_b)[pairs].mean(),
                "A pair that both clusterings separate is an agreement too. Use ==.",
            )
        yield 1.0, "That compares a with itself. Build together_in_b from b."


class LogCountsPerMillion(Exercise):
    name = "log_cpm"
    hint = "Divide each row by its sum, multiply by a million, add 1, and take log2."

    def generate_arguments(self, rng, size):
        counts = generate_table(rng, size - 2, size - 1).to_numpy(copy=True)
        counts[0, 0] = 0
        return {"counts": counts}

    @staticmethod
    def solve(counts):
        return np.log2(1e6 * counts / counts.sum(axis=1, keepdims=True) + 1)

    def list_mistakes(self, counts):
        cpm = 1e6 * counts / counts.sum(axis=1, keepdims=True)
        for totals in (counts.sum(axis=0), counts.sum()):
            yield (
                np.log2(1e6 * counts / totals + 1),
                "Each patient has their own library size: sum along each row, with axis=1.",
            )
        yield np.log(cpm + 1), "That is the natural logarithm. Use np.log2."
        for offset in (0, 1):
            yield np.log2(cpm) + offset, "Add 1 inside the logarithm, since a count can be 0."
        yield np.log2(cpm / 1e6 + 1), "Multiply the fractions by a million, 1e6."


class BalanceView(Exercise):
    name = "balance"
    hint = "Subtract each column's mean, then divide by the square root of the sum of squares."

    def generate_arguments(self, rng, size):
        return {"view": generate_table(rng, size - 1, size - 2).to_numpy(copy=True)}

    @staticmethod
    def solve(view):
        centred = view - view.mean(axis=0)
        return centred / np.linalg.norm(centred)

    def list_mistakes(self, view):
        centred, shifted = view - view.mean(axis=0), view - view.mean()
        yield centred / (centred**2).sum(), "Divide by the square root of the sum of squares."
        for scale in (centred.std(axis=0), np.linalg.norm(centred, axis=0)):
            yield centred / scale, "That scales each feature. Divide the view by one number."
        yield (
            centred / centred.std(),
            "A view with more features would still have more weight. Sum the squares.",
        )
        yield centred / np.linalg.norm(view), "Sum the squares of the centred view."
        yield shifted / np.linalg.norm(shifted), "Each column has its own mean: pass axis=0."


class RemoveBatch(Exercise):
    name = "remove_batch"
    hint = 'Subtract view.groupby(batch).transform("mean"), which has the shape of the view.'

    def generate_arguments(self, rng, size):
        batch = pd.Series(rng.permutation(np.resize(list("ABAC"), size + 1)))
        return {"view": generate_table(rng, size + 1, 2), "batch": batch}

    @staticmethod
    def solve(view, batch):
        return view - view.groupby(batch).transform("mean")

    def list_mistakes(self, view, batch):
        means = view.groupby(batch).transform("mean")
        yield view - view.mean(), "That subtracts the overall mean. Each batch has its own."
        yield means, "Those are the batch means. Subtract them from the view."
        yield means - view, "The sign is reversed. Subtract the means from the view."
        yield view - view.groupby(batch).transform("median"), "Use the mean, not the median."
