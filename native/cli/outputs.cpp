#include "cli/outputs.h"

#include <unistd.h>

#include <array>
#include <csignal>

#include "mmaemu/error.h"

namespace mmaemu::cli {
namespace {

// SIGBUS comes if an input is cut short while it is mapped.
constexpr std::array fatal_signals{SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGPIPE, SIGBUS};

// Changed only while those signals are blocked and no other thread runs.
const std::list<OutputFile>* open_files = nullptr;

void remove_temporaries(int signal) {
  if (open_files != nullptr) {
    for (const OutputFile& file : *open_files) unlink(file.temporary_path().c_str());
  }
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

class BlockedSignals {
 public:
  BlockedSignals() {
    sigset_t blocked;
    sigemptyset(&blocked);
    for (const int signal : fatal_signals) sigaddset(&blocked, signal);
    pthread_sigmask(SIG_BLOCK, &blocked, &saved_);
  }
  ~BlockedSignals() { pthread_sigmask(SIG_SETMASK, &saved_, nullptr); }
  BlockedSignals(const BlockedSignals&) = delete;
  BlockedSignals& operator=(const BlockedSignals&) = delete;

 private:
  sigset_t saved_{};
};

}  // namespace

std::vector<std::string> names_of(const std::vector<NamedMatrix>& tensors) {
  std::vector<std::string> names;
  names.reserve(tensors.size());
  for (const NamedMatrix& tensor : tensors) names.push_back(tensor.name);
  return names;
}

Outputs::Outputs() {
  const BlockedSignals blocked;
  open_files = &files_;
  for (const int signal : fatal_signals) {
    // What nohup or a shell has set to be ignored stays so.
    if (std::signal(signal, remove_temporaries) == SIG_IGN) std::signal(signal, SIG_IGN);
  }
  std::signal(SIGXFSZ, SIG_IGN);  // A file size limit then fails the write, with a message.
}

Outputs::~Outputs() {
  const BlockedSignals blocked;
  open_files = nullptr;
  files_.clear();
}

OutputFile* Outputs::open(const std::optional<std::string>& location,
                          std::vector<std::string> names) {
  if (!location) return nullptr;
  const BlockedSignals blocked;
  files_.emplace_back(*location, std::move(names));
  return &check_newest();
}

OutputFile& Outputs::open_raw(const std::string& path) {
  const BlockedSignals blocked;
  files_.emplace_back(OutputFile::Raw{}, path);
  return check_newest();
}

OutputFile& Outputs::check_newest() {
  OutputFile& file = files_.back();
  for (const OutputFile& other : files_) {
    if (&other != &file && other.path() == file.path()) {
      throw InvalidArgumentError(file.path() + ": two outputs cannot share one file");
    }
  }
  return file;
}

void Outputs::commit() {
  const BlockedSignals blocked;
  for (OutputFile& file : files_) file.commit();
}

}  // namespace mmaemu::cli
