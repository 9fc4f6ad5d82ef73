#include "net/resolver.hpp"

#include <netdb.h>

#include <algorithm>
#include <cerrno>
#include <system_error>
#include <thread>

namespace penstock::net {
namespace {

Resolver::Answer resolve_blocking(const std::string& host, std::uint16_t port) {
  const addrinfo hints{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  if (const int error = ::getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &first)) {
    return {.error = error == EAI_SYSTEM ? describe_error(errno) : ::gai_strerror(error)};
  }
  Resolver::Answer answer;
  for (const addrinfo* entry = first; entry != nullptr; entry = entry->ai_next) {
    const Endpoint endpoint(entry->ai_addr, entry->ai_addrlen);
    if (std::ranges::count(answer.endpoints, endpoint) == 0) answer.endpoints.push_back(endpoint);
  }
  ::freeaddrinfo(first);
  return answer;
}

}  // namespace

Resolver::Resolver(Loop& loop, std::string host, std::uint16_t port,
                   std::function<void(Answer)> on_answer)
    : loop_(loop), host_(std::move(host)), port_(port), state_(new State{std::move(on_answer)}) {}

void Resolver::look_up() {
  if (std::exchange(state_->in_progress, true)) return;
  const auto post_answer = [post = loop_.weak_poster(),
                            weak_state = std::weak_ptr(state_)](Answer answer) {
    post([weak_state, answer = std::move(answer)] {
      if (const std::shared_ptr<State> state = weak_state.lock()) {
        state->in_progress = false;
        state->on_answer(answer);
      }
    });
  };
  try {
    // Detached, because getaddrinfo cannot be interrupted and must not delay shutdown.
    std::thread([post_answer, host = host_, port = port_] {
      post_answer(resolve_blocking(host, port));
    }).detach();
  } catch (const std::system_error& error) {
    post_answer({.error = error.what()});
  }
}

}  // namespace penstock::net
