"""Implicit-feedback ALS, with users folded in at request time and items updated online."""

from thawline_plugins.matrix_factorization.strategy import MatrixFactorization

__all__ = ["MatrixFactorization"]
