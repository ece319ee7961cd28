import pytest

from logitkit.kernels import calls, library


@pytest.fixture(params=library.supported_variants())
def variant(request, monkeypatch):
    """Runs a test on every variant that this processor can run."""
    monkeypatch.setattr(calls, "library", library.load(request.param))
