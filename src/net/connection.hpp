#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "base/buffer.hpp"
#include "base/call_checks.hpp"
#include "http/stream.hpp"
#include "net/events.hpp"
#include "net/loop.hpp"
#include "net/socket.hpp"
#include "tls/engine.hpp"

namespace penstock::net {

// A byte stream over a socket, in the clear or through TLS. Input is pushed to a handler; output
// is gathered and written when the events that are ready have been handled. No method calls the
// handler back, and a connection must not be destroyed from within its handler's calls.
class Connection final : Readiness::Handler {
 public:
  // With more than this unsent, the connection is congested.
  static constexpr std::size_t congestion_threshold = 64 * 1024;

  class Handler {
   public:
    // Returns how many of the bytes it used. The rest are offered again, ahead of newer ones.
    virtual std::size_t on_input(std::string_view bytes) = 0;
    // The peer will send no more, but may still be reading.
    virtual void on_input_end() = 0;
    // The peer has ended its input while reading is paused. This may be called more than once.
    virtual void on_input_end_ahead() {}
    // Whether to keep reading while paused, with this much buffered. That input is delivered after
    // resume().
    virtual http::ReadAhead wants_read_ahead(std::size_t /*buffered*/) const {
      return http::ReadAhead::no;
    }
    // Output that had been held up has all been sent.
    virtual void on_drained() {}
    // An outgoing connection has been made, or a TLS handshake has finished.
    virtual void on_established() {}
    // The connection is closed. The reason is empty if close_when_sent() asked for that.
    virtual void on_closed(std::string_view reason) = 0;

   protected:
    ~Handler() = default;
  };

  enum class Role { accepted, outgoing };

  Connection(Loop& loop, Socket socket, Role role, Handler& handler);
  ~Connection();

  // The new handler is offered the input that the old one left, and starts with no pause.
  void set_handler(Handler& handler);

  // Input that the handler has left counts as the start of the handshake.
  void accept_tls(std::shared_ptr<const tls::ServerContext> context);
  void connect_tls(const tls::ClientContext& context, const std::string& server_name,
                   bool offer_http2);
  const tls::Engine* tls() const { return tls_ ? &tls_->engine : nullptr; }

  void write(std::string_view bytes, std::string_view suffix = {});
  // Adds `size` bytes to the output, for the caller to fill at once.
  char* extend(std::size_t size);
  bool congested() const { return unsent() > congestion_threshold; }
  bool has_unsent_output() const { return unsent() > 0; }
  // How much the kernel has taken so far.
  std::uint64_t bytes_sent() const { return bytes_sent_; }

  // The memory that it takes with nothing to hold, and what its buffers add.
  std::size_t fixed_memory() const;
  std::size_t buffered_memory() const;

  // Reading stops until every reason has been lifted.
  void pause(http::PauseReason reason) { paused_.add(reason); }
  void resume(http::PauseReason reason);
  // For when whoever paused it is done with it: at the end of a request, or on closing.
  void resume_all();
  // What the handler leaves is offered again in the loop's next turn, before any more is read.
  void yield();
  void report_input_end_again();
  bool has_waiting_input() const { return socket_.has_input(); }
  bool has_input_ended() const { return input_ended_ || socket_.has_input_ended(); }
  // Whether the input ended in a way that cannot have been an accident or an attack.
  bool ended_cleanly() const { return ended_cleanly_; }

  // Each takes effect when the output so far has been sent.
  void end_output() { schedule_shutdown(Shutdown::output); }
  void close_when_sent() { schedule_shutdown(Shutdown::close); }
  void reset_when_sent() { schedule_shutdown(Shutdown::reset); }
  void reset_on_close() const { socket_.reset_on_close(); }
  // Closes at once, without calling the handler.
  void close();

 private:
  enum class Shutdown : std::uint8_t { none, output, output_ended, close, reset };

  struct TlsState {
    template <class... Arguments>
    explicit TlsState(BufferPool& pool, Buffer& output, Arguments&&... arguments)
        : plaintext(pool), engine(std::forward<Arguments>(arguments)..., output) {}

    Buffer plaintext;
    tls::Engine engine;
    bool established = false;
    // The input buffer holds the start of the handshake.
    bool has_early_ciphertext = false;
  };

  void on_readable() override;
  void on_writable() override;

  void process_input();
  void read_ahead();
  void read();
  void decrypt(std::string_view ciphertext);
  void deliver(std::string_view fresh);

  Buffer& staging() { return tls_ ? tls_->plaintext : output_; }
  std::size_t unsent() const { return output_.size() + (tls_ ? tls_->plaintext.size() : 0); }
  void encrypt_pending();
  void send(std::string_view bytes = {}, std::string_view suffix = {});
  void flush();
  void schedule_shutdown(Shutdown shutdown);
  void finish_shutdown();
  void close_and_report(std::string_view reason);

  Loop& loop_;
  Handler* handler_;
  Socket socket_;
  // The first error met in writing. It is reported from flush(), never from write().
  int write_error_ = 0;
  Readiness readiness_;
  Buffer input_;
  Buffer output_;
  std::unique_ptr<TlsState> tls_;
  Task process_input_ = Task::of<&Connection::process_input>(this);
  Task flush_ = Task::of<&Connection::flush>(this);
  Task recheck_ = Task::of<&Connection::on_readable>(this);
  std::uint64_t bytes_sent_ = 0;

  // How many of its own events are on the stack. Only assertions use it.
  unsigned char event_depth_ = 0;
  Shutdown shutdown_ = Shutdown::none;
  http::PauseReasons paused_;
  bool is_outgoing_ : 1;
  bool connecting_ : 1;
  bool readable_ : 1 = false;
  bool writable_ : 1;
  // `input_` must be delivered again, because the handler has paused, yielded or been replaced.
  bool must_redeliver_ : 1 = false;
  bool input_ended_ : 1 = false;
  bool input_end_reported_ : 1 = false;
  bool ended_cleanly_ : 1 = false;
  bool notify_drained_ : 1 = false;
};

}  // namespace penstock::net
