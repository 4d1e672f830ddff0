// What `attention` prints.
#pragma once

#include "mmaemu/attend.h"
#include "request/attention_request.h"

namespace mmaemu::cli {

struct AttentionRecord {
  const detail::AttentionOutline& outline;
  const detail::AttentionInputs& given;
  const AttentionResult& result;
  AttentionErrors errors;
  double seconds;
  std::optional<std::string> output;
};

void report_attention(const AttentionRecord& record, bool json);
void report_explanation(const detail::AttentionOutline& outline, const std::string& backend,
                        bool json);
void report_identification(const detail::AttentionSearchRecord& record, bool json);

}  // namespace mmaemu::cli
