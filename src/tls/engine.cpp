#include "tls/engine.hpp"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include <cassert>
#include <new>

#include "base/ip.hpp"

namespace penstock::tls {

Engine::Engine(ssl_ctx_st* context, Buffer& output) : ssl_(SSL_new(context)), output_(output) {
  static const BIO_METHOD* const method = [] {
    BIO_METHOD* made = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "penstock");
    BIO_meth_set_read(made, read_ciphertext);
    BIO_meth_set_write(made, write_ciphertext);
    BIO_meth_set_ctrl(made, [](BIO*, int command, long, void*) -> long {
      return command == BIO_CTRL_FLUSH ? 1 : 0;
    });
    return made;
  }();
  BIO* bio = ssl_ ? BIO_new(method) : nullptr;
  if (bio == nullptr) throw std::bad_alloc();
  BIO_set_data(bio, this);
  BIO_set_init(bio, 1);
  SSL_set_bio(ssl_.get(), bio, bio);
  SSL_set_read_ahead(ssl_.get(), 1);
  estimate_memory();
}

// OpenSSL makes room for a whole ClientHello, of up to 128 KiB, as soon as it is told the length.
void Engine::estimate_memory() {
  const OSSL_HANDSHAKE_STATE state = SSL_get_state(ssl_.get());
  const std::size_t kib = state == TLS_ST_OK ? 32 : state == TLS_ST_SR_CLNT_HELLO ? 224 : 64;
  memory_.set(kib * 1024);
}

Engine::Engine(std::shared_ptr<const ServerContext> context, Buffer& output)
    : Engine(context->handle(), output) {
  server_context_ = std::move(context);
  SSL_set_accept_state(ssl_.get());
}

Engine::Engine(const ClientContext& context, const std::string& server_name, bool offer_http2,
               Buffer& output)
    : Engine(context.handle(), output) {
  if (IpAddress::parse(server_name)) {
    X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(ssl_.get()), server_name.c_str());
  } else {
    SSL_set_hostflags(ssl_.get(), X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    SSL_set1_host(ssl_.get(), server_name.c_str());
    SSL_set_tlsext_host_name(ssl_.get(), server_name.c_str());
  }
  const std::string_view protocols = offer_http2 ? "\x02h2\x08http/1.1" : "\x08http/1.1";
  SSL_set_alpn_protos(ssl_.get(), reinterpret_cast<const unsigned char*>(protocols.data()),
                      static_cast<unsigned>(protocols.size()));
  SSL_connect(ssl_.get());
}

Engine::Decrypted Engine::decrypt(std::string_view ciphertext, std::span<char> into) {
  assert(into.size() >= ciphertext.size() + largest_record);
  ciphertext_ = ciphertext;
  Decrypted result;
  std::size_t filled = 0;
  do {
    std::size_t size = 0;
    if (SSL_read_ex(ssl_.get(), into.data() + filled, into.size() - filled, &size) == 1) {
      filled += size;
      continue;
    }
    // Not SSL_get_error(), which trusts the thread's error queue to hold nobody else's errors.
    result.ended = (SSL_get_shutdown(ssl_.get()) & SSL_RECEIVED_SHUTDOWN) != 0;
    if (result.ended ? SSL_in_init(ssl_.get()) != 0 : !SSL_want_read(ssl_.get())) {
      result.error = describe_failure();
    }
    break;
  } while (!ciphertext_.empty() || SSL_has_pending(ssl_.get()) == 1);
  ciphertext_ = {};
  estimate_memory();
  result.plaintext = {into.data(), filled};
  return result;
}

void Engine::encrypt(std::string_view plaintext) {
  // It can only fail on a session that decrypt() has reported as failed.
  std::size_t written = 0;
  if (SSL_write_ex(ssl_.get(), plaintext.data(), plaintext.size(), &written) != 1) {
    ERR_clear_error();
  }
}

void Engine::end_output() {
  if (SSL_shutdown(ssl_.get()) < 0) ERR_clear_error();
}

bool Engine::is_established() const { return SSL_is_init_finished(ssl_.get()) == 1; }

bool Engine::chose_http2() const {
  const unsigned char* name = nullptr;
  unsigned size = 0;
  SSL_get0_alpn_selected(ssl_.get(), &name, &size);
  return std::string_view(reinterpret_cast<const char*>(name), size) == "h2";
}

std::string Engine::describe_failure() const {
  const std::string reason = "TLS: " + take_error();
  const long result = SSL_get_verify_result(ssl_.get());
  return result == X509_V_OK ? reason : reason + ": " + X509_verify_cert_error_string(result);
}

int Engine::read_ciphertext(bio_st* bio, char* into, int size) {
  std::string_view& source = static_cast<Engine*>(BIO_get_data(bio))->ciphertext_;
  BIO_clear_retry_flags(bio);
  if (source.empty()) {
    BIO_set_retry_read(bio);
    return -1;
  }
  const std::size_t copied = source.copy(into, size);
  source.remove_prefix(copied);
  return static_cast<int>(copied);
}

int Engine::write_ciphertext(bio_st* bio, const char* bytes, int size) {
  static_cast<Engine*>(BIO_get_data(bio))->output_.append({bytes, static_cast<std::size_t>(size)});
  return size;
}

}  // namespace penstock::tls
