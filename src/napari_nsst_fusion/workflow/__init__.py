"""Whole jobs: batches, comparisons, figures and measurements."""
