#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "base/buffer.hpp"
#include "tls/context.hpp"

struct bio_st;

namespace penstock::tls {

// The TLS of one connection. It does no I/O: bytes from the peer are handed to decrypt(), and
// whatever is to be sent, the handshake included, is appended to the `output` buffer.
class Engine {
 public:
  // A record that was incomplete in one call comes out in the next.
  static constexpr std::size_t largest_record = 16 * 1024;

  struct Decrypted {
    std::string_view plaintext;
    // The peer said that it will send no more.
    bool ended = false;
    // Not empty if the session has failed.
    std::string error;
  };

  Engine(std::shared_ptr<const ServerContext> context, Buffer& output);
  // Starts the handshake at once. The certificate must be valid for `server_name`.
  Engine(const ClientContext& context, const std::string& server_name, bool offer_http2,
         Buffer& output);
  Engine(const Engine&) = delete;

  // Takes all of `ciphertext`; `into` must be larger than it by `largest_record`.
  Decrypted decrypt(std::string_view ciphertext, std::span<char> into);
  void encrypt(std::string_view plaintext);
  void end_output();

  bool is_established() const;
  bool chose_http2() const;
  // About how much OpenSSL holds for it.
  std::size_t memory() const { return memory_.bytes(); }

 private:
  Engine(ssl_ctx_st* context, Buffer& output);
  std::string describe_failure() const;
  void estimate_memory();

  static int read_ciphertext(bio_st* bio, char* into, int size);
  static int write_ciphertext(bio_st* bio, const char* bytes, int size);

  // The handshake calls back into the context, which a reload may meanwhile have replaced.
  std::shared_ptr<const ServerContext> server_context_;
  std::unique_ptr<ssl_st, Deleter> ssl_;
  Buffer& output_;
  std::string_view ciphertext_;
  MemoryEstimate memory_{0};
};

}  // namespace penstock::tls
