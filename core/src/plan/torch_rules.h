// What torch 2.7.1 and cuBLAS do with a call, apart from splitting K.
#pragma once

#include "mmaemu/plan.h"

namespace mmaemu::detail {

/// Whether the call chooses the order of its scales or of its bias.
bool has_own_order(const GemmOptions& options, bool is_amd);

/// That of hipBLASLt, or of cuBLASLt.
constexpr BiasOrder usual_bias_order(bool is_amd) {
  return is_amd ? BiasOrder::after_scaling : BiasOrder::fused;
}

/// What torch._scaled_mm has no argument for, if the call has any such thing.
std::optional<std::string> beyond_torch(const Inputs& inputs, const GemmOptions& options);

/// These say why the platform refuses two formats, or a whole call, if it does.
std::optional<std::string> format_rejection(Format a, Format b);
std::optional<std::string> rejection(const Profile& profile, const Problem& problem,
                                     const Inputs& inputs, const GemmOptions& options);

/// Whether torch's row-wise kernel computes the transposed product: ever on a GPU, and at a shape.
bool may_swap_scales(int capability, std::string_view cublaslt = "12.8");
bool swaps_scales(std::int64_t m, std::int64_t n);

/// The bytes in pairs of :KIB:COUNT, as CUBLAS_WORKSPACE_CONFIG has them. Nothing if the text has
/// another form, or more than max_workspace.
std::optional<std::int64_t> parse_workspace_config(std::string_view text);

}  // namespace mmaemu::detail
