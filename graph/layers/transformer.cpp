#include "weft/graph/layers/transformer.h"

#include <cmath>
#include <memory>
#include <mutex>

#include "weft/graph/layers/parameterized.h"
#include "weft/graph/layers/standard.h"
#include "weft/graph/ops/activations.h"
#include "weft/graph/ops/attention.h"
#include "weft/graph/ops/checks.h"
#include "weft/graph/ops/indexing.h"
#include "weft/graph/ops/math.h"
#include "weft/graph/ops/matmul.h"
#include "weft/graph/ops/sequences.h"
#include "weft/graph/ops/sources.h"
#include "weft/graph/ops/views.h"

namespace weft {
namespace {

using Declarations = std::vector<Declaration>;

int64_t token_width(const Variable& x) {
  const bool is_valid = is_floating(x.dtype()) && x.rank() == (is_sequence(x) ? 2 : 3) && x.dim(-1).known() > 0;
  if (!is_valid) {
    reject("expected floats of a fixed width, packed [tokens, width] or plain [batch, time, width], but got {}",
           x.type());
  }
  return x.dim(-1).value();
}

struct Projection {
  std::string name;
  int64_t in = 0;
  int64_t out = 0;
};

Declarations declare_projections(DType dtype, const std::vector<Projection>& projections) {
  Declarations declared;
  for (const auto& [name, in, out] : projections) {
    const double bound = 1 / std::sqrt(static_cast<double>(in));
    declared.push_back({name + ".weight", {dtype, {in, out}}, init::uniform(-bound, bound)});
    declared.push_back({name + ".bias", {dtype, {out}}, init::uniform(-bound, bound)});
  }
  return declared;
}

// Applies the projection that was declared at `index`.
Variable project(const Variable& x, const Variables& parameters, size_t index) {
  return matmul(x, parameters[2 * index]) + parameters[2 * index + 1];
}

Layer feed_forward(std::optional<int64_t> hidden) {
  auto declare = [=](const Variable& x) {
    const int64_t width = token_width(x);
    const int64_t inside = hidden.value_or(4 * width);
    if (inside < 1) reject("expected a hidden width of 1 or more, but got {}", inside);
    return declare_projections(x.dtype(), {{"hidden", width, inside}, {"output", inside, width}});
  };
  return parameterized("transformer_layer", declare, [](const Variable& x, const Variables& parameters) {
    return project(gelu(project(x, parameters, 0)), parameters, 1);
  });
}

// One part of a pre-norm block. It keeps the norm, so that any number of bodies can share it.
class Part {
 public:
  Part(std::string name, double dropout_rate) : name_(std::move(name)), dropout_(dropout(dropout_rate)) {}

  Layer around(const Layer& body) const {
    return [norm = named(name_ + "_norm", norm_), body = named(name_, body), drop = dropout_](const Operand& x) {
      const auto here = [&](const Variable& y) { return Operand(y, x.location()); };
      return x + drop(here(body(here(norm(x)))));
    };
  }

 private:
  std::string name_;
  Layer norm_ = layer_norm();
  Layer dropout_;
};

// Unlike `sequential`, it adds nothing to the names.
Layer then(Layer first, Layer second) {
  return [first = std::move(first), second = std::move(second)](const Operand& x) {
    return second(Operand(first(x), x.location()));
  };
}

Layer self_attention_part(int64_t heads, const TransformerOptions& options, bool causal_by_default) {
  const Part part("attention", options.dropout);
  return part.around(self_attention(heads, {.causal = options.causal.value_or(causal_by_default)}));
}

Layer feed_forward_part(const TransformerOptions& options) {
  const Part part("feed_forward", options.dropout);
  return part.around(feed_forward(options.hidden));
}

}  // namespace

Layer learned_positions(int64_t count) {
  auto declare = [=](const Variable& x) {
    if (count < 1) reject("expected a count of 1 or more, but got {}", count);
    return Declarations{{"weight", {x.dtype(), {count, token_width(x)}}, init::normal()}};
  };
  return parameterized("learned_positions", declare, [](const Variable& x, const Variables& parameters) {
    token_width(x);
    return x + gather(parameters[0], is_sequence(x) ? sequence::positions(x) : arange(x.dim(1)));
  });
}

Layer self_attention(int64_t heads, const SelfAttentionOptions& options) {
  auto declare = [](const Variable& x) {
    const int64_t width = token_width(x);
    return declare_projections(x.dtype(), {{"qkv", width, 3 * width}, {"output", width, width}});
  };
  return parameterized("self_attention", declare, [=](const Variable& x, const Variables& parameters) {
    const Variables qkv = chunk(project(x, parameters, 0), 3);
    return project(attention(qkv[0], qkv[1], qkv[2], {.heads = heads, .causal = options.causal}), parameters, 1);
  });
}

CrossLayer cross_attention(int64_t heads) {
  // A parameterized layer takes one variable, so the memory waits here during each application.
  struct Waiting {
    std::mutex mutex;
    Variable memory;
  };
  const auto waiting = std::make_shared<Waiting>();
  auto declare = [=](const Variable& x) {
    const int64_t width = token_width(x);
    return declare_projections(
        x.dtype(),
        {{"query", width, width}, {"key_value", token_width(waiting->memory), 2 * width}, {"output", width, width}});
  };
  const Layer layer = parameterized("cross_attention", declare, [=](const Variable& x, const Variables& parameters) {
    const Variable queries = project(x, parameters, 0);
    const Variables pair = chunk(project(std::exchange(waiting->memory, {}), parameters, 1), 2);
    return project(attention(queries, pair[0], pair[1], {.heads = heads}), parameters, 2);
  });
  return [=](const Variable& memory) -> Layer {
    return [=](const Operand& x) {
      const std::scoped_lock lock(waiting->mutex);
      waiting->memory = memory;
      return layer(x);
    };
  };
}

Layer transformer_layer(int64_t heads, const TransformerOptions& options) {
  // A statement of its own, since seeds are taken in order.
  const Layer first = self_attention_part(heads, options, false);
  return then(first, feed_forward_part(options));
}

CrossLayer transformer_decoder_layer(int64_t heads, const TransformerOptions& options) {
  const Layer first = self_attention_part(heads, options, true);
  const Part middle("cross_attention", options.dropout);
  const CrossLayer attend = cross_attention(heads);
  const Layer last = feed_forward_part(options);
  return [=](const Variable& memory) { return then(then(first, middle.around(attend(memory))), last); };
}

}  // namespace weft
