import pytest
import verify_gradients


@pytest.mark.slow
def test_corrected_formulas_agree_with_autodiff_and_misprints_do_not():
    rows = verify_gradients.rows(seed=1)
    assert max(row.corrected for row in rows) < 1e-10
    assert max(row.differences for row in rows) < 1e-6
    misprinted = [row.name[:6] for row in rows if row.printed is not None and row.printed > 1e-3]
    assert misprinted == ["Eq. 47", "Eq. 48", "Eq. 58", "Eq. 59"]


def test_every_negative_control_fails():
    assert min(verify_gradients.controls(seed=1).values()) > 1e-3
