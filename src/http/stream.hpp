#pragma once

#include <string>
#include <string_view>

#include "base/list.hpp"
#include "base/time.hpp"
#include "http/message.hpp"
#include "http/pause.hpp"

// One request and its response, as seen from the gateway on either side. Each protocol version
// implements these interfaces, and the forwarding path knows nothing else of it.
//
// One rule keeps this safe without reference counts: calling a stream never calls its listener
// back. Whatever a call causes is reported later, from the event loop.
namespace penstock::http {

struct Failure {
  enum class Kind {
    unreachable,  // No connection could be made.
    unavailable,  // No server is fit to try.
    overloaded,   // The gateway has no connection to spare for it, and has sent nothing.
    timed_out,    // The peer took too long.
    unprocessed,  // The peer is known not to have acted on the request.
    unanswered,   // The connection ended before any byte of a reply.
    dropped,      // The peer gave up this one request before any byte of a reply.
    broken,       // It ended in the middle of a message.
    malformed,    // The peer broke the protocol.
  };

  Kind kind;
  std::string reason;
};

// In HTTP/1, a disconnect is seen only after all earlier input has been read. This says whether to
// keep reading a paused connection in order to detect one.
enum class ReadAhead { no, ask_later, yes };

// Receives what the peer sends. Views are valid only during the call.
class StreamListener {
 public:
  virtual void on_data(std::string_view data) = 0;
  // Every complete message ends with this call, with or without a body.
  virtual void on_end(const Fields& trailers) = 0;
  // The peer will send nothing more on its connection. It may still be reading, or may have left.
  virtual void on_half_close() {}
  // `buffered` is how much has been read ahead so far.
  virtual ReadAhead wants_read_ahead(std::size_t /*buffered*/) const { return ReadAhead::no; }
  // The stream was congested, and is no longer.
  virtual void on_drained() = 0;
  // Nothing more will arrive. The listener must release the stream before it returns.
  virtual void on_failure(const Failure& failure) = 0;

 protected:
  ~StreamListener() = default;
};

class ResponseListener : public StreamListener {
 public:
  // Any number of interim heads, then the final one. The listener may change it.
  virtual void on_head(ResponseHead& head) = 0;

 protected:
  ~ResponseListener() = default;
};

class Stream {
 public:
  // Always accepts all of the data. The sender then checks congested(), and if so pauses its own
  // source.
  virtual void send_data(std::string_view data) = 0;
  virtual void send_end(const Fields& trailers) = 0;
  virtual bool congested() const = 0;

  // Asks the peer to stop sending. What is already under way, a bounded amount, still arrives.
  virtual void pause(PauseReason reason) = 0;
  // Lifts that reason, if it is in force. The peer may send again when none is left.
  virtual void resume(PauseReason reason) = 0;

  // Ends the use of the stream; its listener is not called again, and its pauses are lifted. The
  // peer sees a message that was not ended as truncated.
  virtual void release() = 0;

 protected:
  ~Stream() = default;
};

class ClientStream : public Stream {
 public:
  // In a reply to HEAD, data that follows is dropped.
  virtual void send_head(const ResponseHead& head) = 0;
  // Valid until release().
  virtual const Peer& peer() const = 0;
  virtual void listen(StreamListener& listener) = 0;
  // If the peer is a proxy, sets the real caller, as an IpAddress::caller_id(). The stream's
  // buffers then count against that caller.
  virtual void set_caller(std::uint64_t caller) = 0;
  // Whether its connection carries no other stream.
  virtual bool is_only_stream() const = 0;
  // Whether on_half_close() has come, or is about to. It costs a system call.
  virtual bool is_half_closed() const { return false; }

 protected:
  ~ClientStream() = default;
};

// What is known about the server's work on a cancelled request.
enum class Cancellation {
  // The server has received none of the request.
  not_sent,
  // The server has been told. Its reply, or the stream's failure, will show that it has stopped.
  pending,
  // Releasing the stream tells the server, and nothing will show when it has stopped.
  unconfirmed,
};

class UpstreamStream : public Stream {
 public:
  virtual void send_head(const RequestHead& head) = 0;
  // Nothing may be sent after this.
  virtual Cancellation cancel() = 0;
  // What releasing it would free: the fixed part, and what it has buffered.
  virtual std::size_t fixed_memory() const = 0;
  virtual std::size_t buffered_memory() const = 0;

 protected:
  ~UpstreamStream() = default;
};

// Takes the requests that clients send.
class RequestHandler {
 public:
  // The handler takes the head's contents, and either listens to the stream or releases it.
  virtual void on_request(ClientStream& stream, RequestHead& head) = 0;
  // The input is not a valid request. The handler sends the error and releases the stream.
  virtual void on_bad_request(ClientStream& stream, unsigned status, std::string_view detail) = 0;

 protected:
  ~RequestHandler() = default;
};

// A connection to an upstream server, which carries one stream at a time or many.
class UpstreamSession : public Link<UpstreamSession> {
 public:
  // How long an idle connection is kept.
  static constexpr Duration default_idle_timeout = std::chrono::seconds(50);

  class Owner {
   public:
    // The session had no room for another stream, and now has.
    virtual void on_room(UpstreamSession& session) = 0;
    // The server has said how many streams one connection may carry.
    virtual void on_stream_limit(std::size_t limit) = 0;

   protected:
    ~Owner() = default;
  };

  // A session unlinks itself from its owner's list once it will never have room again.
  virtual bool has_room() const = 0;
  virtual UpstreamStream& open(ResponseListener& listener) = 0;
  // If so, a request can come back unprocessed after it has gone out.
  virtual bool is_multiplexed() const { return false; }
  // Detaches the session from its owner. It takes no more streams, finishes those that it has, and
  // closes.
  virtual void close_when_idle() = 0;

 protected:
  ~UpstreamSession() = default;
};

}  // namespace penstock::http
