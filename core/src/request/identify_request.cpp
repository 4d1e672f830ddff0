#include "request/identify_request.h"

#include <fmt/format.h>

#include "identify/candidates.h"
#include "identify/words.h"
#include "operand/choose_operand.h"
#include "support/naming.h"
#include "support/strings.h"

namespace mmaemu::detail {
namespace {

Input read_output(const Tensor& out, std::optional<Format> stated) {
  std::optional<Format> format = stated;
  // No other output has 32 bits.
  if (!format && element_bytes(out.type) >= 4) format = Format::fp32;
  if (!format && !is_bit_pattern(out.type)) format = format_of(out.type).value_or(Format::fp32);
  // Text has only as many digits as tell its floats apart.
  const bool rounds = out.type == ElementType::fp64 && format == Format::fp32;
  try {
    Input input(out, {.format = format,
                      .conversion = rounds ? Conversion::round : Conversion::exact,
                      .format_option = "out_dtype",
                      .signed_are_values = !stated});
    input.operand.changed = 0;
    return input;
  } catch (const InvalidArgumentError& error) {
    if (is_bit_pattern(out.type)) throw;
    refuse_subject(error.subject(), error.detail());
  }
}

IdentifyRecord identify_as(const Request& request, const Input& output,
                           const IdentifyOptions& search, SpellOption spell) {
  PreparedProduct product = outline_product(request, spell);
  const auto [m, n, k] = product.shape.sizes;
  Matrix codes = output.operand.codes;
  if (codes.rows != m && std::min(m, n) == 1) codes = codes.transposed();
  if (codes.rows != m || codes.columns != n) {
    refuse_subject(output.label,
                   fmt::format("the output is {}, but the product is {}", shape_text(output.shape),
                               shape_text(product.shape.output)));
  }
  check_searchable(product.problem(), product.options);
  if (product.is_outline) product = prepare_product(request, spell);
  Identification result =
      identify(product.a.operand.codes, product.b.operand.codes, codes, product.options, search);
  return {std::move(product), output, std::move(result)};
}

bool was_rounded_to_tf32(const PreparedProduct& product) {
  return product.a.operand.codes.format == Format::tf32 &&
         product.a.operand.changed + product.b.operand.changed > 0;
}

void name_rounding(Identification& result, Tf32Rounding rounding) {
  for (Configuration& each : result.matches) each.tf32_rounding = rounding;
  for (Configuration& each : result.unconfirmed) each.tf32_rounding = rounding;
  if (result.nearest) result.nearest->tf32_rounding = rounding;
}

/// How values became tf32 is the choice of the library that ran them.
IdentifyRecord identify_each_rounding(Request request, const Input& output,
                                      const IdentifyOptions& search, SpellOption spell) {
  IdentifyRecord best = identify_as(request, output, search, spell);
  if (!was_rounded_to_tf32(best.product)) return best;
  const Tf32Rounding first = request.product_rounding(habits_of(request.options));
  name_rounding(best.result, first);
  if (request.tf32_rounding) return best;
  const auto rank = [](const Identification& result) {
    return std::pair(result.verdict, result.mismatches.count);
  };
  for (const Tf32Rounding rounding : {Tf32Rounding::away, Tf32Rounding::even, Tf32Rounding::cut}) {
    if (rounding == first) continue;
    request.tf32_rounding = rounding;
    IdentifyRecord other = identify_as(request, output, search, spell);
    name_rounding(other.result, rounding);
    if (rank(other.result) < rank(best.result)) std::swap(best, other);
    Identification& result = best.result;
    result.configurations += other.result.configurations;
    if (other.result.matches.empty()) continue;
    std::ranges::copy(other.result.matches, std::back_inserter(result.matches));
    std::erase(result.notes, result.ambiguity);
    result.ambiguity = ambiguity_note(result.matches, false);
    result.notes.insert(result.notes.begin(), result.ambiguity);
    std::ranges::copy(other.result.unconfirmed, std::back_inserter(result.unconfirmed));
  }
  return best;
}

/// Where no GPU is named, an MI300X would have made other codes of values and of a checkpoint.
IdentifyRecord identify_each_fp8(Request request, const Input& output,
                                 const IdentifyOptions& search, SpellOption spell) {
  IdentifyRecord best = identify_each_rounding(request, output, search, spell);
  const GemmOptions& given = request.options;
  if (best.result.verdict == Verdict::exact || !is_ocp_fp8(best.product.a.operand.codes.format) ||
      !(given.preset + given.profile + given.gpu).empty())
    return best;
  request.options.preset = "cdna3";
  try {
    IdentifyRecord other = identify_as(request, output, search, spell);
    return other.result.verdict < best.result.verdict ? other : best;
  } catch (const CancelledError&) {
    throw;
  } catch (const Error&) {
    // It cannot run this product.
    return best;
  }
}

}  // namespace

IdentifyRecord run_identify(Request request, const Tensor& out, IdentifyOptions search,
                            SpellOption spell) {
  const auto format =
      request.states_out_dtype ? std::optional(request.options.out_dtype) : std::nullopt;
  const Input output = read_output(out, format);
  search.exhaustive = request.exhaustive;
  search.slow = request.states_slow;
  search.fp32_accumulator = request.states_accumulator;
  const auto identify_one = [&](const Request& each) {
    return identify_each_fp8(each, output, search, spell);
  };
  request.options.out_dtype = output.operand.codes.format;
  request.transpose_b = request.transpose_b || request.b.rows_along_k || request.b.tables;
  search.may_be_widened = !format;
  search.either_orientation = search.either_orientation && !request.transpose_b;
  if (!search.either_orientation || request.b.elements.shape.size() != 2)
    return identify_one(request);

  Request turned = request;
  turned.transpose_b = true;
  const std::int64_t k = as_if_dense(turned, Side::a).columns();
  if (as_if_dense(turned, Side::b).columns() != k) return identify_one(request);
  const bool fits_both = as_if_dense(request, Side::b).rows() == k;
  if (fits_both) {
    // Scales and tables that are found for B run along K, so with them the two ways have other
    // codes.
    const PreparedProduct outline = outline_product(turned, spell);
    if (!request.options.lookup_b && !outline.b.operand.scales) return identify_one(request);
  }
  search.either_orientation = false;
  IdentifyRecord as_weight = identify_one(turned);
  if (!fits_both || as_weight.result.verdict == Verdict::exact) return as_weight;
  IdentifyRecord as_given = identify_one(request);
  return as_given.result.verdict < as_weight.result.verdict ? as_given : as_weight;
}

}  // namespace mmaemu::detail
