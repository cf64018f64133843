import signal
import sys

import numpy as np
import pytest
from PIL import Image

from jaxdeblur.cli import main
from tests.cli.commands import BLURRY
from tests.scenes import SHAKE


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """The command line in this process, in a folder that holds a.png and its PSF."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    np.save("k.npy", SHAKE)
    Image.fromarray(np.uint8(255 * BLURRY.clip(0, 1))).save("a.png")

    def run(*arguments, status=0):
        monkeypatch.setattr(sys, "argv", ["jaxdeblur", *arguments])
        with pytest.raises(SystemExit) as stopped:
            main()
        captured = capsys.readouterr()
        assert (stopped.value.code or 0) == status, captured.err
        return captured

    return run
