# What Weft's ONNX support is checked against. scripts/check-onnx installs it in .env/onnx.
name: weft-onnx
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11,<3.14
  - pip
  - pip: # conda-forge pairs this ONNX with an ONNX Runtime that gets several of the cases wrong.
      - onnx==1.21.0 # It ships the test data, and the suite's counts are for this release.
      - onnxruntime==1.32.*
      - numpy==2.*
