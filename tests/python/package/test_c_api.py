"""The shared library as another language calls it. tests/api has the rest of the C API."""

import ctypes

import catboost
import pytest
from program import ROOT
from served_models import write_onnx


@pytest.fixture(scope="module")
def c():
    return ctypes.CDLL(str(ROOT / "build/lib/libtael.so"))


def test_it_names_a_streams_outputs_and_needs_no_state_among_the_chosen(c, tmp_path):
    text = """g (float[n, 1, 2] x, float[n, 1, 2] h) => (float[n, 1, 2] hn, float[n, 1, 2] y)
        {hn = Add(x, h) y = Neg(hn)}"""
    write_onnx(tmp_path / "sum.onnx", text)
    c.tael_stream_output.restype = c.tael_last_error.restype = ctypes.c_char_p
    texts = ctypes.c_char_p * 3
    for chosen in (texts(), texts(b"output=y")):
        model, stream = ctypes.c_void_p(), ctypes.c_void_p()
        assert c.tael_model_load(bytes(tmp_path / "sum.onnx"), chosen, ctypes.byref(model)) == 0
        options = texts(b"mode=carried", b"state=h=hn")
        assert c.tael_stream_create(model, options, ctypes.byref(stream)) == 0, c.tael_last_error()
        names = [c.tael_stream_output(stream, ctypes.c_size_t(i), None) for i in range(2)]
        assert names == [b"y", None]
        c.tael_stream_free(stream)
        c.tael_model_free(model)


def test_it_names_the_classes_of_an_output(c, tmp_path):
    forest = catboost.CatBoostClassifier(2, verbose=0, allow_writing_files=False)
    forest.fit([[0], [1], [2]], ["high", "low", "none"]).save_model(tmp_path / "m.json", "json")
    c.tael_model_label.restype = ctypes.c_char_p
    c.tael_model_label.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_size_t]
    model = ctypes.c_void_p()
    assert c.tael_model_load(bytes(tmp_path / "m.json"), None, ctypes.byref(model)) == 0
    assert [c.tael_model_label(model, 0, i) for i in range(4)] == [b"high", b"low", b"none", None]
    c.tael_model_free(model)
