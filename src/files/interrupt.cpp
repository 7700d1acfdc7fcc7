#include "files/interrupt.hpp"

#include <atomic>
#include <cerrno>
#include <csignal>
#include <system_error>

#include "core/error.hpp"

namespace tomobatch {
namespace {

std::atomic<bool> requested{false};
static_assert(std::atomic<bool>::is_always_lock_free);

void handle(int signal, void (*handler)(int)) {
  struct sigaction action {};
  action.sa_handler = handler;
  action.sa_flags = SA_RESTART;
  if (sigaction(signal, &action, nullptr) != 0) throw std::system_error(errno, std::generic_category(), "sigaction");
}

}  // namespace

void request_stop() noexcept { requested = true; }
const std::atomic<bool>& stop_flag() noexcept { return requested; }
bool stop_requested() noexcept { return requested.load(std::memory_order_relaxed); }

void throw_if_stopped() {
  if (stop_requested()) throw Stopped();
}

void stop_on_signals() {
  for (const int signal : {SIGUSR1, SIGTERM, SIGINT}) handle(signal, [](int) { request_stop(); });
  handle(SIGPIPE, SIG_IGN);  // a closed log pipe may not kill a run
}

void report_size_limits() {
  // A handler, since the programs that this one starts would inherit SIG_IGN.
  handle(SIGXFSZ, [](int) {});
}

}  // namespace tomobatch
