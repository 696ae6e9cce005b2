from tests.needs import need_torch_quantized
from tests.notebooks.running import solved_text


def test_pytorch_calls_a_symmetric_tensor_affine_and_rounds_by_one_of_the_two_rules():
    need_torch_quantized()
    text = " ".join(solved_text("02").split())
    assert "PyTorch: [-45, 20, 127] torch.per_tensor_affine qlab: [-45, 20, 127]" in text
    assert "z = 1: [1, 3, 3] add z = 1, then round: [2, 2, 4]" in text
    assert "this PyTorch: [2, 2, 4]" in text or "this PyTorch: [1, 3, 3]" in text
