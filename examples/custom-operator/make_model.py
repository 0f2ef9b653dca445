"""Writes a model that uses com.example.Instalment: python make_model.py MODEL.onnx"""

import sys

import onnx
import onnx.parser

MODEL = """
<ir_version: 10, opset_import: ["": 17, "com.example": 1]>
affordability (float[batch, 3] loan, float[batch, 1] income) => (float[batch, 1] burden) {
    instalment = com.example.Instalment<payments_per_year = 12>(loan)
    burden = Div(instalment, income)
}
"""

if __name__ == "__main__":
    onnx.save(onnx.parser.parse_model(MODEL), sys.argv[1])
