"""The default method: a consensus partition for each k, the choice of k, and the evidence."""

from omicskit.auto._estimator import Auto

__all__ = ["Auto"]
