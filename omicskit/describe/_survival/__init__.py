"""Survival analysis of subtypes."""
