#include "probe/atomics.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <csignal>
#include <system_error>

#include "cuda/kernels/counter.h"
#include "cuda/launch.h"
#include "cuda/services.h"
#include "report/json.h"

namespace mmaemu::cuda {
namespace {

using Clock = std::chrono::steady_clock;

/// A round trip over a link takes a microsecond or two, and a page fault takes tens.
constexpr double slow_nanoseconds = 10'000;

/// What the child printed, or nothing if its time ran out.
std::optional<std::string> output_of(std::vector<std::string> words, int seconds) {
  std::array<int, 2> ends{};
  const auto fail = [&](int error) {
    throw BackendUnavailableError(
        fmt::format("cannot run {}: {}", words[0], std::generic_category().message(error)));
  };
  if (pipe2(ends.data(), O_CLOEXEC) != 0) fail(errno);
  std::vector<char*> argv(words.size() + 1);
  std::ranges::transform(words, argv.begin(), [](std::string& word) { return word.data(); });
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
  pid_t child = 0;
  const int error = posix_spawnp(&child, argv[0], &actions, nullptr, argv.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);

  std::string text;
  bool has_ended = false;
  const auto deadline = Clock::now() + std::chrono::seconds(seconds);
  while (error == 0 && !has_ended && Clock::now() < deadline) {
    pollfd readable{ends[0], POLLIN, 0};
    if (poll(&readable, 1, 100) <= 0) continue;
    std::array<char, 4096> buffer{};
    const ssize_t count = read(ends[0], buffer.data(), buffer.size());
    has_ended = count == 0;
    if (count > 0) text.append(buffer.data(), count);
  }
  close(ends[0]);
  if (error != 0) fail(error);
  if (!has_ended) kill(child, SIGKILL);
  // One that is stuck in the driver may never die, and is not waited for.
  waitpid(child, nullptr, has_ended ? 0 : WNOHANG);
  return has_ended ? std::optional(text) : std::nullopt;
}

}  // namespace

double time_peer_atomics(int from, int to) {
  const std::array gpus{&PresentGpu::at(from), &PresentGpu::at(to)};
  const Driver& cuda = driver();
  const OnGpu owner(*gpus[1]);
  unsigned count = 0;
  const auto counter = copy_to_gpu(&count, sizeof count);
  wait_for_gpu();
  {
    const OnGpu other(*gpus[0]);
    cuda.check(cuda.cuCtxEnablePeerAccess(gpus[1]->context(), 0), "enable peer access");
  }
  kernels::Counting counting{reinterpret_cast<unsigned*>(counter.get()), 20'000};
  void* parameter = &counting;
  const unsigned adds = 2 * counting.adds;
  const auto add_from_both = [&] {
    const auto start = Clock::now();
    for (const PresentGpu* gpu : gpus) {
      const OnGpu context(*gpu);
      cuda.check(cuda.cuLaunchKernel(load_function(*gpu, counter_source()), 1, 1, 1, 1, 1, 1, 0,
                                     nullptr, &parameter, nullptr),
                 "launch the adds");
    }
    for (const PresentGpu* gpu : gpus) {
      const OnGpu context(*gpu);
      wait_for_gpu();
    }
    return std::chrono::duration<double, std::nano>(Clock::now() - start).count();
  };
  add_from_both();
  const double nanoseconds = add_from_both();
  copy_from_gpu(&count, counter.get(), sizeof count);
  if (count != 2 * adds)
    throw BackendUnavailableError(fmt::format("the counter has {} of {} adds", count, 2 * adds));
  return nanoseconds / counting.adds;
}

void measure_atomics(PeerReport& peer, const ProbeOptions& options) {
  const auto printed = output_of({options.command, "probe", "--json", "--peer-test",
                                  std::to_string(peer.from), std::to_string(peer.to)},
                                 options.seconds);
  const auto answer = detail::Json::parse(printed.value_or(""), nullptr, false);
  peer.measured = "failed";
  if (answer.contains("nanoseconds")) {
    const double nanoseconds = answer["nanoseconds"];
    peer.measured = nanoseconds > slow_nanoseconds ? "slow" : "hardware";
    peer.measured_note = fmt::format("{:.0f} ns for each add", nanoseconds);
  } else if (answer.contains("validation")) {
    peer.measured_note = answer["validation"].value("message", "");
  } else {
    peer.measured_note = printed ? "the test crashed"
                                 : fmt::format("the test was stopped after {} s", options.seconds);
  }
}

}  // namespace mmaemu::cuda
