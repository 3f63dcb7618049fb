"""The Kaplan-Meier estimate as a table."""

import warnings

import numpy as np
import pandas as pd


def estimate_survival_curve(time: pd.Series, event: pd.Series) -> pd.DataFrame:
    """Return the curve at each distinct time, with Greenwood's log-log 95% confidence band."""
    from scipy.stats import CensoredData, ecdf

    counts = event.groupby(time.rename("time")).agg(events="sum", exits="size")
    curve = ecdf(CensoredData.right_censored(time.to_numpy(), ~event.to_numpy())).sf
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # the band is undefined at 0 and at 1
        band = curve.confidence_interval(method="log-log")
    survival = curve.evaluate(counts.index)
    lower, upper = (limit.evaluate(counts.index) for limit in band)
    return pd.DataFrame(
        {
            "at_risk": counts["exits"][::-1].cumsum()[::-1],
            "events": counts["events"],
            "censored": counts["exits"] - counts["events"],
            "survival": survival,
            "lower": np.where(np.isnan(lower), survival, lower),
            "upper": np.where(np.isnan(upper), survival, upper),
        }
    ).reset_index()
