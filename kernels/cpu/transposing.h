#pragma once

// Internal: transposing a block of elements of four bytes.

#include <cstddef>
#include <cstdint>

namespace weft::cpu {

// target[row, column] = source[column, row]. The rows of each start so many elements apart.
void transpose_words(void* target, ptrdiff_t target_row, const void* source, ptrdiff_t source_row, int64_t rows,
                     int64_t columns);

}  // namespace weft::cpu
