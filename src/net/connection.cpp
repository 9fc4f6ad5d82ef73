#include "net/connection.hpp"

#include <array>
#include <cassert>
#include <cerrno>

namespace penstock::net {
namespace {

// From this size on, a system call costs less than a copy into the output buffer.
constexpr std::size_t direct_write_size = 16 * 1024;
// An estimate for a connection without TLS, including its session and its entries in the loop.
constexpr std::ptrdiff_t connection_memory = 1024;

}  // namespace

Connection::Connection(Loop& loop, Socket socket, Role role, Handler& handler)
    : loop_(loop),
      handler_(&handler),
      socket_(std::move(socket)),
      input_(loop.buffers()),
      output_(loop.buffers()),
      is_outgoing_(role == Role::outgoing),
      connecting_(is_outgoing_),
      writable_(!is_outgoing_) {
  counted_memory += connection_memory;
  if (is_outgoing_) ++loop_.outgoing_connections;
  if (!readiness_.start(loop, socket_.descriptor(), *this)) {
    write_error_ = ENOSPC;
    loop_.defer(flush_);
  } else if (connecting_) {
    readiness_.await_writable();
  }
}

Connection::~Connection() {
  assert(event_depth_ == 0);
  close();
  counted_memory -= connection_memory;
  if (is_outgoing_) --loop_.outgoing_connections;
}

std::size_t Connection::fixed_memory() const {
  return connection_memory + (tls_ ? tls_->engine.memory() : 0);
}

std::size_t Connection::buffered_memory() const {
  return input_.capacity() + output_.capacity() + (tls_ ? tls_->plaintext.capacity() : 0);
}

void Connection::set_handler(Handler& handler) {
  handler_ = &handler;
  paused_.clear();
  must_redeliver_ = true;
  loop_.defer(process_input_);
}

void Connection::accept_tls(std::shared_ptr<const tls::ServerContext> context) {
  tls_ = std::make_unique<TlsState>(loop_.buffers(), output_, std::move(context));
  tls_->has_early_ciphertext = true;
  loop_.defer(process_input_);
}

void Connection::connect_tls(const tls::ClientContext& context, const std::string& server_name,
                             bool offer_http2) {
  tls_ = std::make_unique<TlsState>(loop_.buffers(), output_, context, server_name, offer_http2);
}

// Input

void Connection::on_readable() {
  const CallScope event(event_depth_);
  if (!socket_) return;
  if (input_end_reported_) {
    // Only a reset can follow the end: the peer has gone altogether.
    if (const int error = socket_.error()) close_and_report(describe_error(error));
    return;
  }
  readable_ = true;
  process_input();
  if (paused_.any() && !is_outgoing_ && socket_ && has_input_ended())
    notify(handler_).on_input_end_ahead();
}

void Connection::resume(http::PauseReason reason) {
  if (!paused_.any()) return;
  paused_.remove(reason);
  if (!paused_.any()) yield();
}

void Connection::resume_all() {
  if (!paused_.any()) return;
  paused_.clear();
  yield();
}

void Connection::yield() {
  must_redeliver_ = true;
  loop_.defer_to_next_turn(process_input_);
}

void Connection::report_input_end_again() {
  input_end_reported_ = false;
  loop_.defer(process_input_);
}

// Reads once, so that a busy peer takes turns with the others.
void Connection::process_input() {
  const CallScope event(event_depth_);
  const auto can_read = [this] { return socket_ && !paused_.any() && !connecting_; };
  if (tls_ && std::exchange(tls_->has_early_ciphertext, false) && !input_.empty()) {
    const std::string ciphertext(input_.view());
    input_.clear();
    decrypt(ciphertext);
  }
  if (can_read() && must_redeliver_) deliver({});
  if (can_read() && readable_ && !input_ended_ && !must_redeliver_) read();
  if (paused_.any()) return read_ahead();
  if (!can_read() || must_redeliver_ || input_end_reported_) return;
  if (input_ended_) {
    input_end_reported_ = true;
    notify(handler_).on_input_end();
    if (write_error_ != 0) loop_.defer(flush_);
  } else if (readable_) {
    loop_.defer_to_next_turn(process_input_);
  }
}

void Connection::read_ahead() {
  if (!socket_ || !readable_ || input_ended_) return;
  const http::ReadAhead wanted = handler_->wants_read_ahead(input_.size());
  // A socket whose buffer is full brings no further event.
  if (wanted == http::ReadAhead::ask_later) loop_.defer_until_quiet(recheck_);
  if (wanted != http::ReadAhead::yes) return;
  read();
  if (!socket_) return;
  input_ended_ ? notify(handler_).on_input_end_ahead() : loop_.defer_to_next_turn(process_input_);
}

void Connection::read() {
  const std::span<char> buffer = loop_.read_buffer();
  // A server's end must be seen at once: it may end a reply, or rule out reusing the connection.
  const Transfer transfer =
      is_outgoing_ ? socket_.read_and_look_ahead(buffer) : socket_.read(buffer);
  readable_ = transfer.more;
  if (transfer.size > 0) {
    // epoll does not report again an EOF or a reset that came with these bytes, so check once more
    // later.
    loop_.defer_until_quiet(recheck_);
    const std::string_view bytes(buffer.data(), transfer.size);
    tls_ ? decrypt(bytes) : deliver(bytes);
  } else if (transfer.error == 0) {
    input_ended_ = true;
    ended_cleanly_ = !tls_ && write_error_ == 0;
  } else if (transfer.error != EAGAIN) {
    close_and_report(describe_error(transfer.error));
  }
}

void Connection::decrypt(std::string_view ciphertext) {
  const auto result = tls_->engine.decrypt(ciphertext, loop_.plaintext_buffer());
  if (!output_.empty()) loop_.defer(flush_);
  if (result.ended) input_ended_ = ended_cleanly_ = true;
  if (!tls_->established && result.error.empty() && tls_->engine.is_established()) {
    tls_->established = true;
    notify(handler_).on_established();
  }
  if (socket_ && !result.plaintext.empty()) deliver(result.plaintext);
  if (socket_ && !result.error.empty()) {
    send();  // The alert that tells the peer why.
    close_and_report(result.error);
  }
}

// Bytes are copied only if the handler leaves some, or left some before.
void Connection::deliver(std::string_view fresh) {
  if (paused_.any()) return input_.append(fresh);
  must_redeliver_ = false;
  if (input_.empty()) {
    if (!fresh.empty()) input_.append(fresh.substr(notify(handler_).on_input(fresh)));
  } else {
    input_.append(fresh);
    input_.consume(notify(handler_).on_input(input_.view()));
  }
}

// Output

void Connection::write(std::string_view bytes, std::string_view suffix) {
  const NoCallbacks check;
  if (bytes.size() < direct_write_size) {
    copy_text(copy_text(extend(bytes.size() + suffix.size()), bytes), suffix);
    return;
  }
  if (tls_) {
    encrypt_pending();
    tls_->engine.encrypt(bytes);
    tls_->plaintext.append(suffix);
  } else {
    send(bytes, suffix);
  }
  if (congested()) notify_drained_ = true;
  loop_.defer(flush_);
}

char* Connection::extend(std::size_t size) {
  const NoCallbacks check;
  loop_.defer_write(flush_);
  char* const added = staging().extend(size);
  if (congested()) notify_drained_ = true;
  return added;
}

void Connection::encrypt_pending() {
  if (!tls_ || tls_->plaintext.empty()) return;
  tls_->engine.encrypt(tls_->plaintext.view());
  tls_->plaintext.clear();
}

// Sends the output buffer and then the arguments, and keeps what the kernel does not take.
void Connection::send(std::string_view bytes, std::string_view suffix) {
  if (!socket_ || write_error_ != 0) return output_.clear();
  const std::size_t total = output_.size() + bytes.size() + suffix.size();
  std::size_t sent = 0;
  if (writable_ && total > 0) {
    const std::array pieces{output_.view(), bytes, suffix};
    const Transfer transfer = socket_.write(std::span(pieces).first(bytes.empty() ? 1 : 3));
    if (transfer.error != 0 && transfer.error != EAGAIN) {
      write_error_ = transfer.error;
      return output_.clear();
    }
    sent = transfer.size;
    bytes_sent_ += sent;
    if (sent < total) {
      writable_ = false;
      notify_drained_ = true;
      readiness_.await_writable();
    }
  }
  const auto take = [&sent](std::size_t size) {
    const std::size_t taken = std::min(sent, size);
    sent -= taken;
    return taken;
  };
  output_.consume(take(output_.size()));
  output_.append(bytes.substr(take(bytes.size())));
  output_.append(suffix.substr(take(suffix.size())));
}

void Connection::on_writable() {
  const CallScope event(event_depth_);
  writable_ = true;
  if (connecting_) {
    if (const int error = socket_.error()) return close_and_report(describe_error(error));
    connecting_ = false;
    if (readable_) loop_.defer(process_input_);
    if (!tls_) notify(handler_).on_established();
  }
  flush();
}

void Connection::flush() {
  const CallScope event(event_depth_);
  if (!socket_) return;
  encrypt_pending();
  send();
  if (write_error_ != 0) {
    // A server that stops reading a request may well have answered it: read that first.
    const bool may_have_reply = is_outgoing_ && !connecting_ && !input_end_reported_;
    if (!may_have_reply) return close_and_report(describe_error(write_error_));
    readable_ = true;
    return loop_.defer(process_input_);
  }
  if (!output_.empty()) return;
  finish_shutdown();
  if (socket_ && notify_drained_) {
    notify_drained_ = false;
    notify(handler_).on_drained();
  }
}

// Closing

void Connection::schedule_shutdown(Shutdown shutdown) {
  const NoCallbacks check;
  if (!socket_) return;
  encrypt_pending();
  if (tls_ && tls_->established && shutdown_ == Shutdown::none && shutdown != Shutdown::reset) {
    tls_->engine.end_output();
  }
  shutdown_ = shutdown;
  loop_.defer(flush_);
}

void Connection::finish_shutdown() {
  if (shutdown_ == Shutdown::output) {
    socket_.shut_down_output();
    shutdown_ = Shutdown::output_ended;
  } else if (shutdown_ >= Shutdown::close) {
    if (shutdown_ == Shutdown::reset) socket_.reset_on_close();
    close_and_report({});
  }
}

void Connection::close() {
  const NoCallbacks check;
  readiness_.stop();
  socket_.close();
}

void Connection::close_and_report(std::string_view reason) {
  close();
  notify(handler_).on_closed(reason);
}

}  // namespace penstock::net
