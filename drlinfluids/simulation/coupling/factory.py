"""Selection of the coupling for a case."""

from drlinfluids.simulation.coupling.base import SolverCoupling
from drlinfluids.simulation.coupling.persistent import PersistentCoupling
from drlinfluids.simulation.coupling.restart import RestartCoupling
from drlinfluids.simulation.prepared_case import PreparedCase


def create_coupling(prepared_case: PreparedCase) -> SolverCoupling:
    """Create the coupling that `prepared_case.coupling_name` selects. The caller must close it.

    Args:
        prepared_case: The case to solve.
    """
    if prepared_case.coupling_name == "restart":
        return RestartCoupling(prepared_case)
    return PersistentCoupling(prepared_case)
