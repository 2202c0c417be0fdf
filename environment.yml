# What building and testing need. ./run and ./test install it in .env/build.
name: weft
channels:
  - conda-forge
  - nodefaults
dependencies:
  - gxx_linux-64=14
  - cmake>=3.28,<5
  - ninja>=1.11
  - ccache>=4.8
  - onednn=3.13
  - libprotobuf>=5,<8
  - libhwy>=1.2,<2
  - xbyak>=7,<8
  - gtest>=1.14,<2
  - benchmark>=1.8,<2
  - cli11>=2.4,<3
  - tomlplusplus>=3.3,<4
  - nlohmann_json>=3.11,<4
  - fmt>=11,<13
  - zlib>=1.2,<2
  - xxhash>=0.8,<0.9
  - libonnx>=1.20,<2
  - dlpack>=1.1,<2
  - libzip>=1.10,<2
  - libjpeg-turbo>=3,<4
  - libpng>=1.6,<2
  - libexif>=0.6,<0.7
  - openmpi>=5,<6
  - python>=3.11,<4
