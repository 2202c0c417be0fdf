# What the CUDA module needs. ./run and ./test install it in .env/cuda where they see an NVIDIA GPU and no toolkit.
name: weft-cuda
channels:
  - conda-forge
  - nodefaults
dependencies:
  - cuda-version=13.0
  - cuda-nvcc-tools # CMake finds the toolkit through nvcc.
  - cuda-crt-dev_linux-64
  - cuda-cudart-dev
  - cuda-driver-dev
  - cuda-nvrtc-dev
  - libcublas-dev
  - cudnn=9
