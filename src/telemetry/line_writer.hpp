#pragma once

#include <string>

#include "admission/context.hpp"
#include "base/log.hpp"
#include "net/loop.hpp"
#include "telemetry/access_log.hpp"
#include "telemetry/request_record.hpp"

namespace penstock::telemetry {

// Formats one worker's access lines, and hands them to the log a batch at a time.
class LineWriter {
 public:
  LineWriter(net::Loop& loop, AccessLog& log);
  ~LineWriter() { flush(); }

  // 32 hexadecimal digits, which look random.
  std::string_view new_request_id(Arena& arena);

  // The context is null for what could not be read as a request.
  void write(log::Format format, const RequestRecord& record, const http::Peer& peer,
             const admission::RequestContext* context);

 private:
  void set_second(std::chrono::sys_seconds second);
  void write_combined(const RequestRecord& record, std::string_view address);
  void write_request(const RequestRecord& record, std::string_view address);
  void write_limits(const admission::RequestContext& context);
  void write_timings(const RequestRecord& record);
  void write_headers(const http::Fields& fields);

  // Inlined, so that copying a constant takes no call.
  [[gnu::always_inline]] void add(std::string_view text) { batch_.append(text); }
  void add_quoted(std::string_view text);
  void add_escaped(std::string_view text);
  void add_name(std::string_view name);
  void add_text(std::string_view name, std::string_view text);
  void add_seconds(std::string_view name, Duration duration);
  void add_microseconds(Duration fraction);
  void flush();

  net::Loop& loop_;
  AccessLog& log_;
  net::Deadline flush_soon_;
  Buffer batch_{loop_.buffers()};
  bool is_json_ = false;
  std::string name_;

  const std::string id_prefix_;
  const Digester id_hasher_;
  std::uint64_t last_id_ = 0;

  std::chrono::sys_seconds second_ = std::chrono::sys_seconds::min();
  std::string iso_second_;
  std::string combined_second_;
};

}  // namespace penstock::telemetry
