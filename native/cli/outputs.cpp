#include "cli/outputs.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>

#include "cli/commands.h"
#include "cli/input_files.h"

namespace mmaemu::cli {
namespace {

// SIGBUS comes if an input is cut short while it is mapped.
constexpr std::array fatal_signals{SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGPIPE, SIGBUS};

// Changed only while those signals are blocked and no other thread runs.
const std::list<OutputFile>* open_files = nullptr;

bool speaks_json = false;

void end_on_signal(int signal, siginfo_t* details, void* /*context*/) {
  if (open_files != nullptr) {
    for (const OutputFile& file : *open_files) unlink(file.temporary_path().c_str());
  }
  if (const LastWords* words = signal == SIGBUS ? last_words_for(details->si_addr) : nullptr) {
    // Every thread that reads the file comes here.
    static std::atomic_flag is_said;
    while (is_said.test_and_set()) pause();
    std::ignore = write(STDERR_FILENO, words->line.data(), words->line.size());
    if (speaks_json) std::ignore = write(STDOUT_FILENO, words->json.data(), words->json.size());
    _exit(bad_usage);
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

void guard_outputs(bool json) {
  // A closed stream's number would go to the next file that is opened, and its messages with it.
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(stream, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0)
      detail::throw_system_error("open /dev/null for a closed stream");
  }
  speaks_json = json;
  struct sigaction action{};
  action.sa_sigaction = end_on_signal;
  action.sa_flags = SA_SIGINFO;
  for (const int signal : fatal_signals) {
    // What nohup or a shell has set to be ignored stays so.
    struct sigaction before{};
    sigaction(signal, nullptr, &before);
    if (before.sa_handler != SIG_IGN) sigaction(signal, &action, nullptr);
  }
  std::signal(SIGXFSZ, SIG_IGN);  // A file size limit then fails the write, with a message.
}

Outputs::Outputs() {
  const BlockedSignals blocked;
  open_files = &files_;
}

Outputs::~Outputs() {
  const BlockedSignals blocked;
  open_files = nullptr;
  files_.clear();
}

OutputFile* Outputs::open(const std::optional<std::string>& location,
                          std::vector<std::string> names) {
  if (!location) return nullptr;
  check_is_no_input(detail::parse_location(*location).path);
  const BlockedSignals blocked;
  files_.emplace_back(*location, std::move(names));
  return &check_newest();
}

OutputFile& Outputs::open_raw(const std::string& path) {
  check_is_no_input(path);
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
  check_inputs_are_unchanged();
  for (const OutputFile& file : files_) file.check_destination();
  const BlockedSignals blocked;
  for (OutputFile& file : files_) file.commit();
}

}  // namespace mmaemu::cli
