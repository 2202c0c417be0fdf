#include "weft/training/config/table_encoder.h"

#include <cmath>
#include <limits>

#include "weft/tensor/text.h"
#include "weft/training/readers/words.h"

namespace weft {
namespace {

float number_at(const Table& table, const Row& row, size_t column, double mean = 0, double deviation = 1) {
  const std::optional<double> value = table.number(row, column);
  const double scaled = (value.value_or(0) - mean) / deviation;
  if (value && std::abs(scaled) <= std::numeric_limits<float>::max()) return static_cast<float>(scaled);
  table.reject(row, column, text("expected a number that float32 can hold, but got {}", excerpt(row.cells[column])));
}

// `target` holds zeros.
void encode_feature(const TableEncoder& encoder, const Feature& feature, const Row& row, size_t column, float* target) {
  const std::string& cell = row.cells[column];
  if (feature.is_categorical) {
    const std::optional<int64_t> place = feature.categories.find(encoder.table, row, column);
    if (!place) return encoder.tolerate(row, column, cell.empty() ? "is a missing value" : "is a new category");
    target[*place] = 1;
  } else if (is_missing(cell)) {
    encoder.tolerate(row, column, "is a missing value");
    *target = static_cast<float>((feature.fill - feature.mean) / feature.deviation);
  } else {
    *target = number_at(encoder.table, row, column, feature.mean, feature.deviation);
  }
}

int64_t class_at(const TableEncoder& encoder, const Row& row, size_t column) {
  if (const auto place = encoder.classes->find(encoder.table, row, column)) return *place;
  encoder.table.reject(row, column, text("{} is no class of the training data", excerpt(row.cells[column])));
}

class StreamedTable final : public BatchSource {
 public:
  StreamedTable(std::shared_ptr<const TableEncoder> encoder, const Tensor& rows, const BatchOptions& options)
      : encoder_(std::move(encoder)), rows_(array_reader({{"rows", rows}}, options)) {}

  void seek(const ReaderPosition& position) override { rows_.seek(position); }
  std::optional<int64_t> batches_per_epoch() const override { return rows_.batches_per_epoch(); }

  std::optional<Batch> next() override {
    std::optional<Batch> batch = rows_.next();
    if (batch) batch->merge(encoder_->encode(batch->extract("rows").mapped().data().to_vector<int64_t>()));
    return batch;
  }

 private:
  std::shared_ptr<const TableEncoder> encoder_;
  Reader rows_;
};

}  // namespace

void TableEncoder::set_features(std::vector<Feature> chosen) {
  features = std::move(chosen);
  for (const Feature& feature : features) columns.push_back(table.column(feature.name));
}

int64_t TableEncoder::width() const {
  int64_t total = 0;
  for (const Feature& feature : features) total += feature.width();
  return total;
}

void TableEncoder::tolerate(const Row& row, size_t column, std::string_view cause) const {
  if (missing != Missing::error) return;
  table.reject(
      row, column,
      text(R"({} {}; train with data.missing = "fill" or "skip" to allow that)", excerpt(row.cells[column]), cause));
}

Batch TableEncoder::encode(std::span<const int64_t> rows) const {
  const int64_t count = std::ssize(rows);
  const Tensor inputs = Tensor::zeros(f32, {count, width()});
  const Tensor labels = classes ? Tensor::empty(i64, {count}) : Tensor::empty(f32, {count, std::ssize(label_columns)});
  auto* target = inputs.data<float>();
  Row row;
  for (int64_t index = 0, label = 0; index < count; ++index) {
    table.read(rows[index], row);
    for (size_t i = 0; i < features.size(); target += features[i++].width()) {
      encode_feature(*this, features[i], row, columns[i], target);
    }
    for (const size_t column : label_columns) {
      if (classes) {
        labels.data<int64_t>()[label++] = class_at(*this, row, column);
      } else {
        labels.data<float>()[label++] = number_at(table, row, column);
      }
    }
  }
  return {{"input", inputs}, {"label", labels}};
}

Reader reader_of(const std::shared_ptr<const TableEncoder>& encoder, const std::vector<int64_t>& rows,
                 const BatchOptions& options, int64_t window_bytes) {
  if (std::ssize(rows) <= window_bytes / static_cast<int64_t>(sizeof(float)) / encoder->width()) {
    const Batch all = encoder->encode(rows);
    return array_reader({{"input", all.at("input").data()}, {"label", all.at("label").data()}}, options);
  }
  for (const int64_t& row : rows) encoder->encode({&row, 1});
  return Reader(std::make_unique<StreamedTable>(encoder, Tensor::from({std::ssize(rows)}, rows), options));
}

}  // namespace weft
