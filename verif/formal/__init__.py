"""Proofs of the components with SymbiYosys. ``docs/verification.md`` has their assumptions."""

from .catalogue import PROOFS
from .runner import Proof, Verdict, prove

__all__ = ["PROOFS", "Proof", "Verdict", "prove"]
