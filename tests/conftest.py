import pytest

from logitkit.design import build


@pytest.fixture(params=["explicit", "compiled"])
def storage(request, monkeypatch):
    """Runs a test on NumPy's arithmetic, and again on the kernels that large data get."""
    if request.param == "compiled":
        monkeypatch.setattr(build, "LARGEST_EXPLICIT_DENSE", -1)
        monkeypatch.setattr(build, "LARGEST_EXPLICIT_SPARSE", -1)
    return request.param
