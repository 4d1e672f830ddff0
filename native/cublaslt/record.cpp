#include "cublaslt/record.h"

#include <fmt/format.h>
#include <sys/file.h>
#include <unistd.h>

#include <cstdio>
#include <map>

#include "cublaslt/algorithms.h"
#include "cublaslt/live_query.h"
#include "cublaslt/replay.h"
#include "io/location.h"
#include "mmaemu/environment.h"
#include "mmaemu/version.h"
#include "splitk/text_forms.h"
#include "support/naming.h"
#include "support/strings.h"

namespace mmaemu::cuda {
namespace {

/// A line that names the request, and then "S customOption merge order" for each query in order; S
/// is 0 where there was no answer, and negative where the answer is not modelled.
class Journal {
 public:
  Journal(const std::string& path, const std::string& heading)
      : file_(std::fopen(path.c_str(), "a+e"), std::fclose) {
    if (!file_) detail::throw_system_error("keep the journal");
    if (flock(fileno(file_.get()), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
      throw InvalidArgumentError("another process is recording to it");
    }
    const detail::FileBytes mapped = detail::map_file(path);
    std::string_view text = detail::as_text(mapped.bytes);
    if (!text.starts_with(heading) && !heading.starts_with(text)) {
      throw InvalidArgumentError(
          "it is of another recording: other shapes, options, GPU or cuBLASLt. Repeat that "
          "command, or remove the file");
    }
    // An interruption may have left half a line.
    text = text.substr(0, text.rfind('\n') + 1);
    for (const std::string_view line :
         detail::split(text.substr(std::min(heading.size(), text.size())), '\n')) {
      if (!line.empty()) answers.push_back(parse(line));
    }
    if (ftruncate(fileno(file_.get()), static_cast<off_t>(text.size())) != 0)
      detail::throw_system_error("keep the journal");
    if (text.empty()) write(heading);
  }

  void add(const Heuristic& answer) {
    write(fmt::format("{} {} {} {}\n", answer.splits, answer.custom_option, name(answer.merge),
                      name(answer.k_order)));
    answers.push_back(answer);
  }

  std::vector<Heuristic> answers;

 private:
  static Heuristic parse(std::string_view line) {
    const auto parts = detail::split(line, ' ');
    const auto splits = detail::parse_integer(parts.front());
    const auto option = detail::parse_integer(parts.size() > 1 ? parts[1] : "");
    if (parts.size() != 4 || !splits || !option)
      throw InvalidArgumentError("it is damaged; remove it");
    return {static_cast<int>(*splits), static_cast<int>(*option), parse_merge(parts[2]),
            parse_k_order(parts[3])};
  }

  void write(const std::string& line) {
    if (std::fputs(line.c_str(), file_.get()) < 0 || std::fflush(file_.get()) != 0) {
      detail::throw_system_error("keep the journal");
    }
  }

  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_;
};

std::string heading_of(const TableDescription& description, const std::vector<Shape>& shapes) {
  std::string request = detail::write_description(description, -1);
  for (const Shape& shape : shapes) request += to_string(shape) + ",";
  return fmt::format("libmmaemu recording {:016x}\n", std::hash<std::string>()(request));
}

/// Asks cuBLASLt, and runs each 16-bit kernel of no known family once, to see its order of K.
class Asker {
 public:
  explicit Asker(const TableDescription& description) : description_(description) {}

  /// As a Journal has it.
  Heuristic answer_for(detail::Row row) {
    const CallKind& kind = row.setting.kind;
    if (is_fp8(kind.a) && (row.shape.n % 16 != 0 || row.shape.k % 16 != 0)) return {0};
    const auto algorithm =
        ask_cublaslt(row.shape, row.setting, description_.profiles.at(0).alignment);
    if (!algorithm) return {0};
    try {
      row.heuristic = modelled_answer(*algorithm, row.shape, kind);
    } catch (const UnsupportedFeatureError&) {
      return {-1};
    }
    const int splits = row.heuristic.splits;
    if (is_fp8(kind.a) || has_known_order(*algorithm) || splits < 1 || splits > max_splits)
      return row.heuristic;
    const auto [entry, is_new] =
        orders_.try_emplace({kind, algorithm->id, algorithm->tile_id, algorithm->stages_id,
                             row.heuristic.merge, splits > 1, row.shape.k});
    if (is_new) entry->second = observed_order(description_, row);
    if (const std::optional<KOrder> order = entry->second) {
      row.heuristic.k_order = *order;
      return row.heuristic;
    }
    return {-1};
  }

 private:
  const TableDescription& description_;
  std::map<std::tuple<CallKind, int, int, int, Merge, bool, std::int64_t>, std::optional<KOrder>>
      orders_;
};

}  // namespace

std::vector<CallKind> recorded_kinds() {
  using enum Format;
  std::vector<CallKind> kinds;
  for (const auto& [a, b] : {std::pair{e4m3, e4m3}, {e4m3, e5m2}, {e5m2, e4m3}}) {
    for (const Format out : {e4m3, e5m2, fp16, bf16, fp32}) {
      if (a == b && out == e5m2) continue;
      for (const bool fast : {false, true}) kinds.push_back({a, b, out, fast});
    }
  }
  for (const Format format : {fp16, bf16}) {
    for (const bool bias : {false, true}) kinds.push_back({format, format, format, false, bias});
  }
  return kinds;
}

Recording record_table(const RecordRequest& request, const Progress& progress) {
  TableDescription description =
      describe_present_gpu(request.name, request.workspace, request.alignment);
  description.provenance["method"] =
      fmt::format("cuBLASLt's heuristic, asked by libmmaemu {}", version());
  if (description.id == present_gpu) throw InvalidArgumentError("the name this-gpu is taken");
  Catalog(*user_catalog()).add(detail::table_of(description, {}));

  std::vector<CallKind> kinds = recorded_kinds();
  const Preset preset = parse_preset(description.preset);
  std::erase_if(kinds,
                [&](const CallKind& kind) { return preset.find_mode(kind.a, kind.b) == nullptr; });
  const std::size_t queries = kinds.size() * request.shapes.size();
  const auto row_at = [&](std::size_t index) {
    const CallKind& kind = kinds[index % kinds.size()];
    return detail::Row{{detail::workspace_for(description.profiles.at(0), kind), kind},
                       request.shapes[index / kinds.size()]};
  };
  Journal journal = detail::naming(request.journal, [&] {
    return Journal(request.journal, heading_of(description, request.shapes));
  });
  const std::int64_t resumed = std::ssize(journal.answers);
  Asker asker(description);
  for (std::size_t index = resumed; index < queries; ++index) {
    const Heuristic answer = asker.answer_for(row_at(index));
    detail::naming(request.journal, [&] { journal.add(answer); });
    if (!progress(static_cast<double>(index + 1) / static_cast<double>(queries)))
      throw CancelledError("the recording was cancelled");
  }

  std::vector<detail::Row> rows;
  std::int64_t unanswered = 0;
  for (std::size_t index = 0; index < queries; ++index) {
    const auto [splits, option, merge, order] = journal.answers[index];
    unanswered += splits == 0 ? 1 : 0;
    if (splits < 1 || splits > max_splits ||
        (splits > 1 && (option < 0 || option > detail::max_custom_option)))
      continue;
    rows.push_back(row_at(index));
    rows.back().heuristic = {splits, splits > 1 && is_fp8(rows.back().setting.kind.a) ? option : 0,
                             merge, order};
  }
  if (rows.empty()) {
    std::remove(request.journal.c_str());
    throw BackendUnavailableError(
        "cuBLASLt gave no answer that a table can hold, for any of these shapes");
  }
  const std::int64_t unmodelled = static_cast<std::int64_t>(queries - rows.size()) - unanswered;
  return {detail::table_of(description, std::move(rows)), resumed, unanswered, unmodelled};
}

}  // namespace mmaemu::cuda
