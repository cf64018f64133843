import pytest

from jaxdeblur.cli import _restoring
from tests.files.samples import Spy


@pytest.fixture
def spy(monkeypatch):
    """A solver that changes nothing, unless it is told to."""
    monkeypatch.setattr(_restoring, "deblur", spy := Spy())
    return spy
