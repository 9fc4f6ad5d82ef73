#include "handover/channel.hpp"

#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <cstring>

namespace penstock::handover {
namespace {

// Comes before each message's JSON and bytes.
struct FrameHeader {
  std::uint32_t json;
  std::uint32_t bytes;
};

}  // namespace

void Channel::send(const Message& message, std::string_view bytes) {
  if (!is_open_) return;
  const std::string json = boost::json::serialize(message);
  const FrameHeader header{static_cast<std::uint32_t>(json.size()),
                           static_cast<std::uint32_t>(bytes.size())};
  std::memcpy(connection_.extend(sizeof(header)), &header, sizeof(header));
  connection_.write(json);
  connection_.write(bytes);
}

std::size_t Channel::on_input(std::string_view bytes) {
  std::string_view rest = bytes;
  for (FrameHeader header{}; is_open_ && rest.size() >= sizeof(header);) {
    std::memcpy(&header, rest.data(), sizeof(header));
    const std::string_view frame = rest.substr(sizeof(header), 0UZ + header.json + header.bytes);
    if (frame.size() < 0UZ + header.json + header.bytes) break;
    rest.remove_prefix(sizeof(header) + frame.size());
    try {
      // A limit's name or a folder's may be any bytes.
      const boost::json::value message =
          boost::json::parse(frame.substr(0, header.json), {}, {.allow_invalid_utf8 = true});
      owner_.on_message(message.at("type").as_string(), message.as_object(),
                        frame.substr(header.json));
    } catch (const std::exception& error) {
      disconnect(error.what());
    }
  }
  return is_open_ ? bytes.size() - rest.size() : bytes.size();
}

void Channel::close() {
  is_open_ = false;
  connection_.close();
}

void Channel::disconnect(std::string_view error) {
  if (!std::exchange(is_open_, false)) return;
  // Closing would tell the other process nothing, since the new one keeps a copy of its end.
  error.empty() ? close() : connection_.end_output();
  owner_.on_disconnected(error);
}

}  // namespace penstock::handover
