import torch

import qlab
from tests.needs import need_module, need_torch_quantized
from tests.notebooks.running import solved_text

WIDE_FIRST = "85.80 1816.03 958.06 486.18 0.00 300.29 85.80 0.00"
NARROW_FIRST = "0.00 293.91 92.27 0.00 85.44 734.78 734.78 485.29"


def text():
    return " ".join(solved_text("07").split())


def test_torch_cat_is_reproduced_number_for_number_in_both_orders():
    need_torch_quantized()
    assert f"[wide, narrow] {WIDE_FIRST} torch.cat {WIDE_FIRST}" in text()
    assert f"[narrow, wide] {NARROW_FIRST} torch.cat {NARROW_FIRST}" in text()


def test_a_converted_floatfunctional_gives_our_values_in_both_orders():
    need_torch_quantized()
    wide, narrow = "85.46 1816.03 961.43 484.27", "0.00 291.99 92.58 0.00"
    ours = f"qlab {wide} {narrow}"
    assert f"{ours} [wide, narrow] {wide} {narrow} [narrow, wide] {narrow} {wide}" in text()


def test_the_default_qconfig_arrives_at_the_wide_inputs_scale():
    need_torch_quantized()
    observer = need_module("torch.ao.quantization").default_qconfig.activation()
    wide = qlab.QTensor([6, 127, 67, 34], qlab.QParams(14.299448, 0, "uint8"))
    narrow = qlab.QTensor([40, 126, 67, 40], qlab.QParams(3.417569, 40, "uint8"))
    observer(torch.cat([wide.dequantize(), narrow.dequantize()]))
    assert qlab.QParams(*observer.calculate_qparams(), "uint8") == wide.qparams


def test_the_lost_scores_are_shown_and_reported():
    assert "640.00 0.00 0.00 qlab warns: tensors[1] has no level left" in text()
