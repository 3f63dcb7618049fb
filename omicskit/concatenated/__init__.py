"""Concatenated clustering: estimate factors that the views share, then cluster their scores.

Each module has a function on arrays, such as `fit_jive`, and an estimator that labels its result.
"""
