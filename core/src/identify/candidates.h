// The configurations that identify() tries: each way to sum, with each ending.
#pragma once

#include "identify/subject.h"

namespace mmaemu::detail {

/// A total that is rounded after so few products is a narrow accumulator, and no merge of cuBLAS's.
inline constexpr std::int64_t most_accumulator_step = 128;

/// Configurations that give the same accumulators for any data of this shape.
struct Summation {
  Plan plan;
  bool b_transposed;
  std::vector<Configuration> names;  ///< their endings are still to be filled in
  /// An output that is not exact is held against these. Sums in 16 bits are among them only if the
  /// contract says so, since their noise would hide most faults.
  bool is_yardstick = true;

  /// It goes with its own vendor's endings. A merge rounds to the output's format, and so goes with
  /// the endings of that one alone.
  [[nodiscard]] bool takes(const Ending& ending) const;
};

/// Whether its accumulator, or its merge, has 16 bits.
bool rounds_sums(const Plan& plan);

/// What the caller says of the kernel. The search varies whatever is left open.
struct Contract {
  Contract() = default;
  /// Throws InvalidArgumentError if it contradicts itself.
  Contract(const GemmOptions& given, const IdentifyOptions& search);

  std::optional<bool> fast;
  std::optional<int> restart;
  std::optional<SplitK> split;  ///< its count and its scheme
  std::optional<Merge> merge;
  std::optional<KOrder> k_order;
  std::optional<Format> accumulator;
  std::optional<ScaleOrder> scale_order;
  std::optional<BiasOrder> bias_order;

  bool operator==(const Contract&) const = default;
};

struct Candidates {
  std::vector<Summation> summations;  ///< the likeliest first
  std::vector<Ending> endings;
  std::optional<Format> untried_format;  ///< narrower, and holds the output, but perhaps by chance
};

/// Throws what list_candidates() does for hardware that lacks the call. Reads no element.
void check_searchable(const Problem& problem, const GemmOptions& given);

/// `given` may name a preset, GPU or profile. Throws if none of its hardware can keep the contract.
Candidates list_candidates(Subject& subject, const GemmOptions& given, const Contract& contract,
                           const Matrix& out, bool may_be_widened);

Configuration with_ending(Configuration configuration, const Ending& ending);

}  // namespace mmaemu::detail
