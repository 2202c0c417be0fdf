# rattler-build build --recipe conda/recipe.yaml --output-dir build-conda
package:
  name: weft
  version: 0.1.0

source:
  path: ..

build:
  number: 0
  script:
    - cmake -B build-package -G Ninja ${CMAKE_ARGS} -DCMAKE_BUILD_TYPE=Release -DCMAKE_CXX_FLAGS_RELEASE=-DNDEBUG
      -DWEFT_BUILD_TESTS=OFF -DWEFT_BUNDLE_LIBRARIES=OFF -DWEFT_CUDA=OFF
    - cmake --build build-package --parallel ${CPU_COUNT}
    - cmake --install build-package

requirements:
  build:
    - ${{ compiler('cxx') }}
    - ${{ stdlib('c') }}
    - cmake >=3.28,<5
    - ninja >=1.11
    - libprotobuf >=5,<8
  # The bounds are those of environment.yml.
  host:
    - onednn 3.13.*
    - libabseil
    - libprotobuf >=5,<8
    - libhwy >=1.2,<2
    - xbyak >=7,<8
    - cli11 >=2.4,<3
    - tomlplusplus >=3.3,<4
    - nlohmann_json >=3.11,<4
    - fmt >=11,<13
    - zlib >=1.2,<2
    - xxhash >=0.8,<0.9
    - libonnx >=1.20,<2
    - dlpack >=1.1,<2
    - libzip >=1.10,<2
    - libjpeg-turbo >=3,<4
    - libpng >=1.6,<2
    - libexif >=0.6,<0.7
    - libgomp
  run_exports:
    - ${{ pin_subpackage('weft', upper_bound='x.x') }}

tests:
  - files:
      source:
        - examples/train_and_reload.cpp
        - tests/compatibility/interface1/
        - tests/package/consumer/
    requirements:
      run:
        - ${{ compiler('c') }}
        - ${{ compiler('cxx') }}
        - ${{ stdlib('c') }}
        - cmake >=3.28,<5
        - ninja >=1.11
    script:
      - weft train tests/compatibility/interface1/wide.toml
      - cp examples/train_and_reload.cpp tests/compatibility/interface1/program.c tests/package/consumer
      - cmake -S tests/package/consumer -B consumer -G Ninja -DCMAKE_PREFIX_PATH="${PREFIX}"
      - cmake --build consumer --target train_and_reload
      - consumer/train_and_reload

about:
  summary: A C++20 deep-learning framework built on symbolic graphs
