"""Datasets whose folders say what the samples are."""
