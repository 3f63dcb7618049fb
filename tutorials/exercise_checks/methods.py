"""The checks of lessons 3 to 5. A hint refers only to the lines that the student writes."""

import numpy as np
from scipy.spatial.distance import cdist
from scipy.stats import norm

from omicskit.report.course import Exercise


def generate_matrix(rng, *shape):
    return rng.integers(1, 10, shape).astype(float)


def normalise_rows(matrix):
    return matrix / matrix.sum(axis=1, keepdims=True)


class SplitSigns(Exercise):
    name = "non_negative"
    hint = "np.maximum(x, 0) keeps the positive part of x. The negative part of z is that of -z."

    def generate_arguments(self, rng, size):
        return {"z": rng.normal(0, 2, (size - 2, size - 1)).round(1)}

    @staticmethod
    def solve(z):
        return np.hstack([np.maximum(z, 0), np.maximum(-z, 0)])

    def list_mistakes(self, z):
        positive, negative = np.maximum(z, 0), np.maximum(-z, 0)
        yield np.hstack([positive, -negative]), "`negative` is still below 0. Change its sign."
        yield np.hstack([negative, positive]), "`positive` and `negative` are exchanged."
        yield np.hstack([positive, positive]), "Both parts are the same. Use -z for `negative`."
        for first in (positive, np.abs(z)):
            yield np.hstack([first, np.abs(z)]), "An absolute value loses the sign. Use np.maximum."


class UpdateFactors(Exercise):
    name = "nmf_round"
    hint = "Check W. Use @ inside the fraction, and / and * for the fraction and its product."

    def generate_arguments(self, rng, size):
        shapes = {"X": (size - 1, size), "W": (size - 1, 2), "H": (2, size)}
        return {name: generate_matrix(rng, *shape) for name, shape in shapes.items()}

    @staticmethod
    def solve(X, W, H):
        W = W * (X @ H.T) / (W @ H @ H.T)
        return W, H * (W.T @ X) / (W.T @ W @ H)

    def list_mistakes(self, X, W, H):
        new_W, new_H = self.solve(X, W, H)
        yield (new_W / W, ...), "W is the fraction alone. Multiply the old W by it."
        yield (W * W / new_W, ...), "W's fraction is inverted: X belongs in the numerator."
        yield (new_W, new_H / H), "H is the fraction alone. Multiply the old H by it."
        yield (new_W, H * H / new_H), "H's fraction is inverted: X belongs in the numerator."
        yield (new_W, H * (W.T @ X) / (W.T @ W @ H)), "H was updated with the old W. Use the new."
        yield (new_W, ...), "W is right. Check H: both parts of its fraction start with W.T."


class GaussianKernel(Exercise):
    name = "kernel"
    hint = "m is the mean of columns 1 to K of `in_order`. Then follow the formula for the width."

    def generate_arguments(self, rng, size):
        points = rng.normal(0, 3, (size, 2))
        return {
            "distances": cdist(points, points).round(1),
            "n_neighbours": int(rng.integers(2, size - 1)),
            "sigma": round(rng.uniform(0.3, 0.9), 1),
        }

    @staticmethod
    def solve(distances, n_neighbours, sigma):
        m = np.sort(distances, axis=1)[:, 1 : n_neighbours + 1].mean(axis=1)
        return norm.pdf(distances, scale=sigma * (m[:, None] + m + distances) / 3)

    def list_mistakes(self, distances, n_neighbours, sigma):
        def compute_kernel(m):
            return norm.pdf(distances, scale=sigma * (m[:, None] + m + distances) / 3)

        in_order = np.sort(distances, axis=1)
        nearest = in_order[:, 1 : n_neighbours + 1]
        for stop in (n_neighbours, n_neighbours + 1):
            yield (
                compute_kernel(in_order[:, :stop].mean(axis=1)),
                "A patient is not its own neighbour. Start the slice at column 1.",
            )
        yield (
            compute_kernel(nearest[:, :-1].mean(axis=1)),
            "One neighbour is missing. End the slice at n_neighbours + 1.",
        )
        yield compute_kernel(nearest.sum(axis=1)), "m is the mean of the K distances, not the sum."
        m = nearest.mean(axis=1)
        for total, hint in [
            (sigma * (m + m + distances), "m + m is a vector. Write one of them as m[:, None]."),
            (m[:, None] + m + distances, "Multiply the width by sigma."),
            (sigma * (m[:, None] + m), "The width has three terms: add `distances`."),
            (3 * sigma * (m[:, None] + m + distances), "Divide the width by 3."),
        ]:
            yield norm.pdf(distances, scale=total / 3), hint


class NearestNeighbourGraph(Exercise):
    name = "strongest_links"
    hint = "Keep the values that are at least `threshold`, then divide each row by its sum."

    def generate_arguments(self, rng, size):
        network = 1.0 + rng.permutation(size * size).reshape(size, size)
        return {"network": network, "n_neighbours": int(rng.integers(2, size))}

    @staticmethod
    def solve(network, n_neighbours):
        return normalise_rows(network * (network >= np.sort(network)[:, [-n_neighbours]]))

    def list_mistakes(self, network, n_neighbours):
        threshold = np.sort(network)[:, [-n_neighbours]]
        kept = network * (network >= threshold)
        yield kept, "The right edges are kept. Now make each row sum to 1."
        yield kept / kept.sum(axis=1), "That divides columns, not rows. Pass keepdims=True."
        yield kept / kept.sum(axis=0), "That divides columns, not rows. Sum with axis=1."
        yield kept / network.sum(axis=1, keepdims=True), "Divide by the row sums of `kept`."
        yield normalise_rows(network * (network > threshold)), "One edge is missing. Use >=."
        yield normalise_rows(network * (network <= threshold)), "Those are the weakest. Use >=."
        yield normalise_rows(kept > 0), "Keep each edge's weight, not only its presence."


class DiffuseNetworks(Exercise):
    name = "diffuse"
    hint = "Average the other networks, then multiply by `links` and its transpose, with @."

    def generate_arguments(self, rng, size):
        others = [generate_matrix(rng, size - 2, size - 2) for _ in range(1 + (size + 1) % 4)]
        return {"links": generate_matrix(rng, size - 2, size - 2) / 10, "others": others}

    @staticmethod
    def solve(links, others):
        return links @ np.mean(others, axis=0) @ links.T

    def list_mistakes(self, links, others):
        mean = np.mean(others, axis=0)
        yield links @ sum(others) @ links.T, "That sums the other networks. Take their mean."
        yield links @ others[0] @ links.T, "That uses one network. Take the mean of them all."
        yield links @ mean @ links, "The second `links` must be transposed."
        yield links * mean * links.T, "* multiplies element by element. The matrix product is @."
        yield links.T @ mean @ links, "The transpose belongs on the right."
        yield links @ mean, "Multiply by links.T on the right as well."


class Responsibilities(Exercise):
    name = "membership"
    hint = "Multiply the weights by exp(-distance**2 / 2), then divide each row by its sum."

    def generate_arguments(self, rng, size):
        cluster_count = 2 + size % 2
        return {
            "x": rng.normal(0, 1.5, size).round(1),
            "means": rng.normal(0, 1.5, cluster_count).round(1),
            "weights": rng.dirichlet(np.full(cluster_count, 3)),
        }

    @staticmethod
    def solve(x, means, weights):
        return normalise_rows(weights * np.exp(-0.5 * (x[:, None] - means) ** 2))

    def list_mistakes(self, x, means, weights):
        density = np.exp(-0.5 * (x[:, None] - means) ** 2)
        joint = weights * density
        yield normalise_rows(density), "The weights are missing: a larger cluster is more probable."
        yield normalise_rows(weights * density**2), "The exponent lacks its factor of 1/2."
        yield normalise_rows(weights / density), "The exponent lacks its minus sign."
        yield joint, "Divide each row by its sum, so that it holds probabilities."
        for totals in (joint.sum(axis=0), joint.sum()):
            yield joint / totals, "Each patient's row must sum to 1: sum with axis=1."


class PosteriorSimilarity(Exercise):
    name = "posterior_similarity"
    hint = "Build a patients x patients table for each draw, and average them with axis=0."

    def generate_arguments(self, rng, size):
        return {"draws": rng.integers(3, size=(size - 1, size))}

    @staticmethod
    def solve(draws):
        return (draws[:, :, None] == draws[:, None, :]).mean(axis=0)

    def list_mistakes(self, draws):
        similarity = self.solve(draws)
        yield similarity * len(draws), "Those are counts. Divide by the number of draws."
        yield 1 - similarity, "That is how often each pair is separated. Use ==."
        yield similarity.mean(), "That averages everything. Average over the draws, with axis=0."
        yield self.solve(draws.T), "That compares draws. Each row of `draws` is one labelling."
