import json
import pickle

import equinox as eqx
import jax
import numpy as np
import pytest
import safetensors.numpy

import jaxdeblur
from jaxdeblur.pipeline import METHODS


@pytest.mark.parametrize("name", METHODS)
def test_a_solver_comes_back_whole(name, tmp_path):
    solver = jax.device_get(METHODS[name]())
    jaxdeblur.save(tmp_path / "model", solver)
    assert eqx.tree_equal(jaxdeblur.load(tmp_path / "model"), solver)


def written(path, model, arrays=None, version=1):
    header = json.dumps({"version": version, "model": model})
    safetensors.numpy.save_file(arrays or {}, path, {"jaxdeblur": header})
    return path


def mixture(**fields):
    return {"module": "GMM", "fields": {name: {"array": name} for name in ("logits", "means", "factors")} | fields}


ARRAYS = {"logits": np.zeros(1), "means": np.ones((1, 2)), "factors": 2 * np.eye(2)[None]}


def test_format_version_1_stays_readable(tmp_path):
    gmm = jaxdeblur.load(written(tmp_path / "model", mixture(), ARRAYS))
    np.testing.assert_allclose(gmm.covariances, 4 * np.eye(2)[None])


@pytest.mark.parametrize(
    ("model", "arrays", "version", "cause"),
    [
        (mixture(), ARRAYS, 3, "version 3"),
        ({"module": "os.system", "fields": {}}, {}, 1, "unknown kind"),
        (mixture(), ARRAYS | {"means": np.ones((1, 3))}, 1, "needs logits"),
        (mixture(), ARRAYS | {"means": np.full((1, 2), np.nan)}, 1, "not finite"),
        (mixture(means=3), ARRAYS, 1, "not a usable"),
        ({"module": "PatchShape", "fields": {"width": 10**9, "layers": 1}}, {}, 1, "pixels wide"),
        (7, {}, 1, "no model"),
    ],
)
def test_a_bad_header_is_refused(model, arrays, version, cause, tmp_path):
    with pytest.raises(ValueError, match=cause):
        jaxdeblur.load(written(tmp_path / "model", model, arrays, version))


def test_foreign_and_damaged_files_are_refused(tmp_path):
    whole = written(tmp_path / "model", mixture(), ARRAYS).read_bytes()
    greedy = json.dumps({"a": {"dtype": "F32", "shape": [10**12], "data_offsets": [0, 4 * 10**12]}}).encode()
    foreign = safetensors.numpy.save(ARRAYS)
    for contents in b"", whole[:-9], pickle.dumps([1]), foreign, len(greedy).to_bytes(8, "little") + greedy:
        (tmp_path / "bad").write_bytes(contents)
        with pytest.raises(ValueError, match="bad is not a usable"):
            jaxdeblur.load(tmp_path / "bad")
