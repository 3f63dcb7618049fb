"""Evidence for clusters: whether they exist, their number, their stability and view support."""

from omicskit.validate._agreement import agreement
from omicskit.validate._choose_k import NumberOfClusters, choose_k
from omicskit.validate._evidence import Evidence, assess_evidence
from omicskit.validate._replication import Replication, assess_replication
from omicskit.validate._separation import Separation, has_clusters
from omicskit.validate._stability import Stability, stability
from omicskit.validate._view_support import ViewSupport, outliers, view_support

__all__ = [
    "Evidence",
    "NumberOfClusters",
    "Replication",
    "Separation",
    "Stability",
    "ViewSupport",
    "agreement",
    "assess_evidence",
    "assess_replication",
    "choose_k",
    "has_clusters",
    "outliers",
    "stability",
    "view_support",
]
