#include "handover/channel.hpp"

#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <cstring>

namespace penstock::handover {
namespace {

// Stands ahead of each message's JSON and bytes.
struct Sizes {
  std::uint32_t json;
  std::uint32_t bytes;
};

}  // namespace

Channel::Channel(net::Loop& loop, net::Socket socket, Owner& owner)
    : owner_(owner), connection_(loop, std::move(socket), net::Connection::Role::accepted, *this) {}

void Channel::send(const Message& message, std::string_view bytes) {
  if (!is_open_) return;
  const std::string json = boost::json::serialize(message);
  const Sizes sizes{static_cast<std::uint32_t>(json.size()),
                    static_cast<std::uint32_t>(bytes.size())};
  std::memcpy(connection_.extend(sizeof(sizes)), &sizes, sizeof(sizes));
  connection_.write(json);
  connection_.write(bytes);
}

std::size_t Channel::on_input(std::string_view bytes) {
  std::string_view rest = bytes;
  for (Sizes sizes{}; is_open_ && rest.size() >= sizeof(sizes);) {
    std::memcpy(&sizes, rest.data(), sizeof(sizes));
    const std::string_view frame = rest.substr(sizeof(sizes), 0UZ + sizes.json + sizes.bytes);
    if (frame.size() < 0UZ + sizes.json + sizes.bytes) break;
    rest.remove_prefix(sizeof(sizes) + frame.size());
    try {
      // A limit's name or a folder's may be any bytes.
      const boost::json::value message =
          boost::json::parse(frame.substr(0, sizes.json), {}, {.allow_invalid_utf8 = true});
      owner_.on_message(message.at("type").as_string(), message.as_object(),
                        frame.substr(sizes.json));
    } catch (const std::exception& error) {
      lose(error.what());
    }
  }
  return is_open_ ? bytes.size() - rest.size() : bytes.size();
}

void Channel::close() {
  is_open_ = false;
  connection_.close();
}

void Channel::lose(std::string_view fault) {
  if (!std::exchange(is_open_, false)) return;
  // Closing would tell the other process nothing, since the new one keeps a copy of its end.
  fault.empty() ? close() : connection_.end_output();
  owner_.on_disconnected(fault);
}

}  // namespace penstock::handover
