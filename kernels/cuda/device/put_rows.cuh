// Three launches, none of which touches a row that stays: two find the last pick of each row, and one copies. Needs T.

enum class Stage : int64 { reset, compete, copy };

struct Parameters {
  const int64* indices;  // [picks]
  const T* updates;      // [picks, width]
  T* table;              // [rows, width]
  uint64* winners;       // [rows]
  Stage stage;
  int64 picks;
  int64 rows;
  int64 width;  // 1 before the last stage.
  IndexCheck check;
};

DEVICE void run(const Parameters& p) {
  for_each_index<int64>(p.picks * p.width, [&](int64 index) {
    int64 pick = index;
    const int64 column = take_coordinate(pick, p.width);
    const int64 row = p.indices[pick];
    if (!p.check(row, p.rows)) return;
    if (p.stage == Stage::reset) p.winners[row] = 0;
    if (p.stage == Stage::compete) atomicMax(p.winners + row, uint64(pick));
    if (p.stage == Stage::copy && p.winners[row] == uint64(pick)) p.table[row * p.width + column] = p.updates[index];
  });
}
