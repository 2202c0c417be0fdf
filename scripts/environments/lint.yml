# The linters. scripts/lint installs them in .env/lint. Their findings change between releases, so the bounds are tight.
name: weft-lint
channels:
  - conda-forge
  - nodefaults
dependencies:
  - clang-tools=22
  - clang-22 # Clang's own headers, such as stddef.h and the intrinsics.
  - llvm-openmp # omp.h
  - shellcheck=0.11
  - ruff=0.16
  - mypy=2.3
  - python>=3.11,<4
