import doctest
import re
from pathlib import Path

import pytest

import jaxdeblur
from jaxdeblur.pipeline import _deblur
from jaxdeblur.priors import _direct
from tests.scenes import slow_but

ROOT = Path(__file__).parent.parent
PAGES = {path.name: path.read_text(encoding="utf-8") for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")]}


@pytest.mark.parametrize(
    "name", slow_but(["README.md"], sorted(name for name, text in PAGES.items() if "```python" in text))
)
def test_the_code_on_a_page_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(re.findall(r"```python\n(.*?)```", PAGES[name], re.DOTALL)), {"__name__": __name__})


@pytest.mark.parametrize("module", [_deblur, _direct])
@pytest.mark.slow
def test_a_docstrings_example_runs(module):
    failed, tried = doctest.testmod(module)
    assert tried
    assert not failed


def test_every_export_is_documented():
    assert [name for name in jaxdeblur.__all__ if not re.search(rf"jaxdeblur\.{name}\b", PAGES["api.md"])] == []
