"""Kernel sums, density estimation, and classification by class densities."""

from knotwork.density._classifiers import KernelDensityClassifier, KernelNB
from knotwork.density._density import KernelDensity
from knotwork.density._sums import kernel_sum

__all__ = ["KernelDensity", "KernelDensityClassifier", "KernelNB", "kernel_sum"]
