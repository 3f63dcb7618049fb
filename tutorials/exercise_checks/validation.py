"""The checks of lessons 6 to 9. A hint refers only to the lines that the student writes."""

import numpy as np
import pandas as pd
from scipy.stats import ttest_ind

import omicskit as ok
from omicskit.report.course import Exercise


def sum_squares(table):
    return (table**2).sum().sum()


def split_at_median(table):
    totals = np.sum(table, axis=1)
    return totals > np.median(totals)


class WithinClusterFraction(Exercise):
    name = "within_share"
    hint = "Square the differences from `centres`, and from table.mean(); sum each over all cells."

    def generate_arguments(self, rng, size):
        table = pd.DataFrame(rng.integers(1, 20, (size + 1, 2)).astype(float))
        return {"table": table, "labels": rng.permutation(np.resize([1, 2, 1, 3], size + 1))}

    @staticmethod
    def solve(table, labels):
        within = sum_squares(table - table.groupby(labels).transform("mean"))
        return within / sum_squares(table - table.mean())

    def list_mistakes(self, table, labels):
        residuals = table - table.groupby(labels).transform("mean")
        within, centred = sum_squares(residuals), table - table.mean()
        yield (
            1 - within / sum_squares(centred),
            "That is the fraction between clusters. For `within`, subtract `centres` from `table`.",
        )
        yield within / sum_squares(table), "Take `total` around the overall mean, not around 0."
        yield (
            within / sum_squares(table - table.to_numpy().mean()),
            "Each feature has its own overall mean: use table.mean().",
        )
        yield residuals.abs().sum().sum() / centred.abs().sum().sum(), "Square the differences."


class NormalisedEigenvalues(Exercise):
    name = "eigenvalues"
    hint = "Divide by the square root of np.outer(degrees, degrees), then take the eigenvalues."

    def generate_arguments(self, rng, size):
        weights = rng.integers(0, 6, (size - 1, size - 1)) + np.eye(size - 1)
        return {"network": weights + weights.T}

    @staticmethod
    def solve(network):
        degrees = network.sum(axis=1)
        return np.linalg.eigvalsh(network / np.sqrt(np.outer(degrees, degrees)))[::-1]

    def list_mistakes(self, network):
        degrees = network.sum(axis=1)
        yield self.solve(network)[::-1], "eigvalsh puts the smallest first. Reverse with [::-1]."
        for divisor, hint in [
            (1, "Those are the eigenvalues of the network itself. Normalise it first."),
            (np.outer(degrees, degrees), "Divide by the square root of the degrees' product."),
            (degrees, "degrees * degrees is a vector. np.outer gives every product d_i d_j."),
        ]:
            yield np.linalg.eigvalsh(network / divisor)[::-1], hint


class CohensD(Exercise):
    name = "effect_size"
    hint = "Divide the difference of the means by the square root of the mean of the two .var()."

    def generate_arguments(self, rng, size):
        view = pd.DataFrame(rng.normal(5, 3, (size + 1, 2)).round(1), columns=["ESR1", "FOS"])
        return {"view": view, "inside": rng.permutation(size + 1) < max(size // 3, 2)}

    @staticmethod
    def solve(view, inside):
        subtype, rest = view[inside], view[~inside]
        return (subtype.mean() - rest.mean()) / np.sqrt((subtype.var() + rest.var()) / 2)

    def list_mistakes(self, view, inside):
        subtype, rest = view[inside], view[~inside]
        difference, variance = subtype.mean() - rest.mean(), (subtype.var() + rest.var()) / 2
        for divisor, hint in [
            (-np.sqrt(variance), "The sign is reversed. Subtract the rest from the subtype."),
            (1, "That is the difference alone. Divide it by the pooled standard deviation."),
            (variance, "That divides by the variance. Take its square root."),
            (np.sqrt(2 * variance), "Divide the sum of the variances by 2."),
            ((subtype.std() + rest.std()) / 2, "Average the variances, then take the square root."),
            (view.std(), "Use the variances within the two groups, not that of the whole view."),
            (np.sqrt((subtype.var(ddof=0) + rest.var(ddof=0)) / 2), "Use .var(), not np.var."),
        ]:
            yield difference / divisor, hint


class KaplanMeier(Exercise):
    name = "kaplan_meier"
    hint = "Count the times that are at least t, then take the running product of 1 - d / n."

    def generate_arguments(self, rng, size):
        time = np.sort(rng.integers(1, size + 1, size + 2)).astype(float)
        return {"time": time, "died": rng.permutation(size + 2) < 2 * (size + 2) // 3}

    @staticmethod
    def solve(time, died):
        steps, deaths = np.unique(time[died], return_counts=True)
        return pd.Series(np.cumprod(1 - deaths / (time >= steps[:, None]).sum(axis=1)), steps)

    def list_mistakes(self, time, died):
        steps, deaths = np.unique(time[died], return_counts=True)
        is_at_risk = time >= steps[:, None]
        hazard = deaths / is_at_risk.sum(axis=1)
        yield 1 - hazard, "Those are the probabilities of surviving each step. Use np.cumprod."
        yield 1 - np.cumsum(hazard), "Probabilities of surviving multiply. Use np.cumprod."
        yield np.cumprod(hazard), "d / n is the probability of dying. Subtract it from 1."
        for mask, hint in [
            (time > steps[:, None], "A patient whose time is t was still at risk at t. Use >=."),
            (time <= steps[:, None], "Those at risk have a time of t or later. Use >=."),
            (is_at_risk & died, "Censored patients are at risk too, until their time."),
        ]:
            yield np.cumprod(1 - deaths / mask.sum(axis=1)), hint


class HeldOutPValues(Exercise):
    name = "held_out_p_values"
    hint = "Call `cluster` on view[:, ::2], and keep view[:, 1::2] for the test."

    def generate_arguments(self, rng, size):
        return {"view": rng.normal(size=(size + 2, size)).round(2), "cluster": split_at_median}

    @staticmethod
    def solve(view, cluster):
        in_first = cluster(view[:, ::2])
        return ttest_ind(view[in_first, 1::2], view[~in_first, 1::2]).pvalue

    def list_mistakes(self, view, cluster):
        even, odd = view[:, ::2], view[:, 1::2]
        for training, tested, hint in [
            (view, odd, "The clustering saw the test columns. Give it only view[:, ::2]."),
            (odd, odd, "The clustering saw the test columns. Give it only view[:, ::2]."),
            (even, even, "Those columns made the clusters. Test view[:, 1::2]."),
            (even, view, "Half of those columns made the clusters. Test only view[:, 1::2]."),
            (odd, even, "The halves are exchanged. Cluster on the even columns."),
        ]:
            in_first = cluster(training)
            yield ttest_ind(tested[in_first], tested[~in_first]).pvalue, hint


class MinPCorrection(Exercise):
    name = "corrected_p_value"
    hint = "Take each row's minimum, and count those that are at most the smallest of `observed`."

    def generate_arguments(self, rng, size):
        # Two decimals at most, so that ties with the observed minimum occur.
        observed, *shuffled = rng.integers(1, 11, (size + 1, 3)) / 20
        return {"observed": observed, "shuffled": np.array(shuffled)}

    @staticmethod
    def solve(observed, shuffled):
        return (1 + np.sum(shuffled.min(axis=1) <= observed.min())) / (1 + len(shuffled))

    def list_mistakes(self, observed, shuffled):
        minima, best, total = shuffled.min(axis=1), observed.min(), 1 + len(shuffled)
        count = np.sum(minima <= best)
        for value in (count / len(shuffled), count / total, (1 + count) / len(shuffled)):
            yield value, "Your own result counts too: add 1 to the numerator and the denominator."
        for mask, hint in [
            (minima < best, "A tie counts as at least as extreme. Use <=."),
            (minima >= best, "A smaller p-value is more extreme. Use <=."),
            (shuffled.min(axis=0) <= best, "Each row is one permutation: pass axis=1."),
            (shuffled <= best, "That counts every p-value. Keep only each row's minimum."),
        ]:
            yield (1 + mask.sum()) / total, hint
        yield best * len(observed), "That is the Bonferroni correction. Use the permutations."


class ParsePatientId(Exercise):
    name = "patient_of"
    hint = "Split at the underscores: the parts vary in length."

    def generate_arguments(self, rng, size):
        number = f"{rng.integers(1, 400):0{rng.integers(1, 5)}}"
        return {"tube": f"run{size}_{rng.choice(['p', 'pt'])}{number}_{rng.choice(['T', 'N2'])}"}

    @staticmethod
    def solve(tube):
        return tube.split("_")[1].upper()

    def list_mistakes(self, tube):
        run, patient, tissue = tube.split("_")
        yield patient, "IDs are upper case in the other files."
        for part in (run, tissue):
            yield part.upper(), "The patient is the middle part, at index 1."


class ReplicationAgreement(Exercise):
    name = "replication"
    hint = "Label `second` twice: by a model fitted to `first`, and by one fitted to `second`."
    sizes = (30, 36, 42)

    def generate_arguments(self, rng, size):
        seed = int(rng.integers(2**31))
        cohort = ok.simulate.clusters(2 * size + 6, 3, [20, 20], shift=1.5, random_state=seed)
        first, second = cohort.subset(cohort.samples[:size]), cohort.subset(cohort.samples[size:])
        return {"model": ok.NEMO(3), "first": first, "second": second}

    @staticmethod
    def solve(model, first, second):
        predicted = model.fit(first).predict(second)
        return ok.validate.agreement(predicted, model.fit(second).labels_)["ari"]

    def list_mistakes(self, model, first, second):
        yield self.solve(model, second, first), "`first` and `second` are exchanged."
        for result in (self.solve(model, second, second), 1.0):
            yield result, "Both labellings come from one fit. Fit to `first`, then to `second`."
