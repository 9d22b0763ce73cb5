import pytest


@pytest.fixture(autouse=True)
def simulator_of_the_test(request, need_sim):
    """A test here needs its ``sim`` parameter, or else ``compiled``."""
    parameters = request.node.callspec.params if hasattr(request.node, "callspec") else {}
    need_sim(parameters.get("sim", "compiled"))
