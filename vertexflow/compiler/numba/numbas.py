"""Offers `numba_rules.numbas_rule` under the module name by which `listed/` imports it."""

from vertexflow.compiler.numba.numba_rules import numbas_rule

__all__ = ["numbas_rule"]
