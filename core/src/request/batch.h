// A batched or grouped product, as the single products that it is made of. Each has the bits that
// it would have alone under the same preset and split.
#pragma once

#include <deque>

#include "request/product.h"

namespace mmaemu::detail {

inline constexpr std::int64_t max_batch_size = 1 << 18;

inline bool is_batch(const Request& request) { return request.b.elements.shape.size() > 2; }

/// It reads no element but the offsets. A request that is no batch is its only member.
class Batch {
 public:
  /// Throws InvalidArgumentError.
  Batch(Request request, SpellOption spell);

  [[nodiscard]] std::int64_t size() const { return std::ssize(ends_); }
  /// The output's, and its rows and columns as a matrix.
  [[nodiscard]] const std::vector<std::int64_t>& shape() const { return shape_; }
  [[nodiscard]] std::int64_t rows() const { return first_row(size()); }
  [[nodiscard]] std::int64_t columns() const { return columns_; }
  /// Of a member, in that matrix.
  [[nodiscard]] std::int64_t first_row(std::int64_t index) const {
    return index == 0 ? 0 : ends_[index - 1];
  }

  /// The member to plan: the others are parts of it.
  [[nodiscard]] std::int64_t tallest() const { return tallest_; }
  [[nodiscard]] Request member(std::int64_t index) const;

 private:
  void broadcast();
  void read_offsets(const Tensor& offsets);

  Request whole_;
  bool is_grouped_;
  std::vector<std::int64_t> leading_;  ///< the batch's axes
  std::vector<std::int64_t> ends_;     ///< of each member's rows in the output
  std::int64_t tallest_ = 0;
  std::vector<std::int64_t> shape_;
  std::int64_t columns_ = 0;
};

/// The members that have outputs, converted and bound.
struct BoundBatch {
  std::deque<Plan> plans;
  std::vector<Gemm> gemms;
  std::vector<std::int64_t> first_rows;
};

/// `tallest` is that member's plan, and `prepared` is what it was planned from, if that has its
/// data. `out` may be null.
BoundBatch bind_batch(const Batch& batch, const Plan& tallest, SpellOption spell, std::byte* out,
                      const PreparedProduct* prepared = nullptr, const Remote& remote = {});

}  // namespace mmaemu::detail
