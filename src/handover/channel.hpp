#pragma once

#include <boost/json/object.hpp>
#include <string_view>

#include "net/connection.hpp"

// An upgrade: one process hands its listeners and its counters to a new one, and then finishes its
// requests with the new one's help. docs/architecture.md has the steps.
namespace penstock::handover {

// The two processes are of different versions. A new field needs no new format, if it may be
// absent.
inline constexpr int format = 1;
// Tells the new process which descriptor is its end of the channel.
inline constexpr const char* channel_variable = "PENSTOCK_HANDOVER_FD";

// Its "type" says what it is.
using Message = boost::json::object;

// Carries messages between the two processes, each with any raw bytes that go with it.
class Channel final : net::Connection::Handler {
 public:
  class Owner {
   public:
    // May throw, if the message is invalid; the channel is then disconnected.
    virtual void on_message(std::string_view type, const Message& message,
                            std::string_view bytes) = 0;
    // It was congested, and all has now been sent.
    virtual void on_drained() {}
    // The error is empty if either side just closed it.
    virtual void on_disconnected(std::string_view error) = 0;

   protected:
    ~Owner() = default;
  };

  Channel(net::Loop& loop, net::Socket socket, Owner& owner)
      : owner_(owner),
        connection_(loop, std::move(socket), net::Connection::Role::accepted, *this) {}

  void send(const Message& message, std::string_view bytes = {});
  bool congested() const { return connection_.congested(); }
  void close_when_sent() { connection_.close_when_sent(); }
  // Does not call the owner.
  void close();

 private:
  std::size_t on_input(std::string_view bytes) override;
  void on_input_end() override { disconnect({}); }
  void on_drained() override { owner_.on_drained(); }
  void on_closed(std::string_view /*reason*/) override { disconnect({}); }
  void disconnect(std::string_view error);

  Owner& owner_;
  net::Connection connection_;
  bool is_open_ = true;
};

}  // namespace penstock::handover
