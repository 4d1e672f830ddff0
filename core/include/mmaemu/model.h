// A Hugging Face model's linear layers, and the batch sizes at which their bits change.
#pragma once

#include <cstddef>
#include <span>

#include "mmaemu/explain.h"

namespace mmaemu {

inline constexpr std::size_t max_configuration_bytes = 1 << 24;

/// One GPU's part of a weight [N, K]. Each of a model's blocks has these again.
struct ModelLayer {
  std::string name;
  std::int64_t n = 0;
  std::int64_t k = 0;
  bool has_bias = false;

  /// Whether it is the same product.
  [[nodiscard]] bool is_like(const ModelLayer& other) const {
    return n == other.n && k == other.k && has_bias == other.has_bias;
  }
};

struct Model {
  std::string type;  ///< its model_type; may be empty
  std::vector<ModelLayer> layers;
  std::vector<std::string> notes;
};

/// From the bytes of a transformer's config.json, sharded as vLLM does it. The layers that servers
/// fuse are listed beside their parts. Throws InvalidArgumentError.
Model read_model(std::span<const std::byte> configuration, int tensor_parallel = 1);

struct LayerSweep {
  ModelLayer layer;
  std::vector<SweepRange> ranges;
  std::optional<ReferenceRejectsError> refusal;  ///< in place of the ranges
};

/// sweep_m() for each layer, with operands of these formats. A layer of 16 bits has its bias.
std::vector<LayerSweep> sweep_model(const Model& model, Format a, Format b,
                                    const GemmOptions& options, std::int64_t from, std::int64_t to);

}  // namespace mmaemu
