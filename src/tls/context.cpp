#include "tls/context.hpp"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include <string_view>

#include "base/owned.hpp"

namespace penstock::tls {
namespace {

using Certificate = Owned<X509, X509_free>;

// Forward secrecy and authenticated encryption only, which is also what HTTP/2 demands.
constexpr const char* tls12_ciphers = "ECDHE+AES128+AESGCM:ECDHE+AESGCM:ECDHE+CHACHA20";

Owned<BIO, BIO_vfree> open_text(const std::string& text) {
  return Owned<BIO, BIO_vfree>(BIO_new_mem_buf(text.data(), static_cast<int>(text.size())));
}

// Without this, OpenSSL would ask for a passphrase on the terminal.
int no_passphrase(char* /*buffer*/, int /*size*/, int /*writing*/, void* /*data*/) { return -1; }

std::vector<Certificate> read_certificates(const std::string& pem, const std::string& what) {
  const auto source = open_text(pem);
  std::vector<Certificate> certificates;
  ERR_clear_error();
  while (X509* certificate = PEM_read_bio_X509(source.get(), nullptr, no_passphrase, nullptr)) {
    certificates.emplace_back(certificate);
  }
  const bool read_to_end = ERR_GET_REASON(ERR_peek_last_error()) == PEM_R_NO_START_LINE;
  const std::string reason = take_error();
  if (!read_to_end) throw CertificateError(what + " is damaged: " + reason);
  if (certificates.empty()) throw CertificateError(what + " holds no PEM certificate");
  return certificates;
}

void use_identity(SSL_CTX* context, const CertificateAndKey& identity) {
  const auto chain = read_certificates(identity.chain, "the certificate file");
  const Owned<EVP_PKEY, EVP_PKEY_free> key(
      PEM_read_bio_PrivateKey(open_text(identity.key).get(), nullptr, no_passphrase, nullptr));
  if (!key)
    throw CertificateError("the key file holds no PEM private key, or one with a passphrase");
  if (X509_check_private_key(chain.front().get(), key.get()) != 1) {
    throw CertificateError("the key does not match the certificate");
  }
  bool usable = SSL_CTX_use_certificate(context, chain.front().get()) == 1 &&
                SSL_CTX_use_PrivateKey(context, key.get()) == 1;
  for (std::size_t index = 1; usable && index < chain.size(); ++index) {
    usable = SSL_CTX_add1_chain_cert(context, chain[index].get()) == 1;
  }
  if (!usable) throw CertificateError("the certificate cannot be used: " + take_error());
}

ContextHandle make_context(const SSL_METHOD* method) {
  ContextHandle context(SSL_CTX_new(method));
  if (!context) throw CertificateError("TLS is not available: " + take_error());
  SSL_CTX_set_min_proto_version(context.get(), TLS1_2_VERSION);
  SSL_CTX_set_options(context.get(), SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_COMPRESSION);
  SSL_CTX_set_mode(context.get(), SSL_MODE_RELEASE_BUFFERS);
  return context;
}

int choose_protocol(SSL* /*session*/, const unsigned char** chosen, unsigned char* chosen_size,
                    const unsigned char* offered, unsigned offered_size, void* /*data*/) {
  constexpr std::string_view ours = "\x02h2\x08http/1.1\x08http/1.0";
  const int result = SSL_select_next_proto(const_cast<unsigned char**>(chosen), chosen_size,
                                           reinterpret_cast<const unsigned char*>(ours.data()),
                                           ours.size(), offered, offered_size);
  return result == OPENSSL_NPN_NEGOTIATED ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_ALERT_FATAL;
}

}  // namespace

void Deleter::operator()(ssl_ctx_st* context) const { SSL_CTX_free(context); }
void Deleter::operator()(ssl_st* session) const { SSL_free(session); }

void ServerContext::add(const CertificateAndKey& identity) {
  ContextHandle context = make_context(TLS_server_method());
  use_identity(context.get(), identity);
  SSL_CTX_set_cipher_list(context.get(), tls12_ciphers);
  SSL_CTX_set_alpn_select_cb(context.get(), choose_protocol, nullptr);
  SSL_CTX_set_tlsext_servername_callback(context.get(), choose_by_name);
  SSL_CTX_set_tlsext_servername_arg(context.get(), this);
  // Sessions resume by ticket, which needs no table here and no lock between workers.
  SSL_CTX_set_session_cache_mode(context.get(), SSL_SESS_CACHE_OFF);
  SSL_CTX_set_num_tickets(context.get(), 1);
  identities_.push_back(identity);
  contexts_.push_back(std::move(context));
}

int ServerContext::choose_by_name(ssl_st* session, int* /*alert*/, void* self) {
  const auto& contexts = static_cast<const ServerContext*>(self)->contexts_;
  const char* name = SSL_get_servername(session, TLSEXT_NAMETYPE_host_name);
  if (name == nullptr || contexts.size() == 1) return SSL_TLSEXT_ERR_OK;
  for (const unsigned flags : {unsigned{X509_CHECK_FLAG_NO_WILDCARDS}, 0U}) {
    for (const ContextHandle& context : contexts) {
      if (X509_check_host(SSL_CTX_get0_certificate(context.get()), name, 0, flags, nullptr) == 1) {
        SSL_set_SSL_CTX(session, context.get());
        return SSL_TLSEXT_ERR_OK;
      }
    }
  }
  return SSL_TLSEXT_ERR_OK;
}

ClientContext::ClientContext(const std::optional<std::string>& authorities,
                             const std::optional<CertificateAndKey>& identity)
    : context_(make_context(TLS_client_method())) {
  SSL_CTX_set_verify(handle(), SSL_VERIFY_PEER, nullptr);
  if (!authorities) {
    SSL_CTX_set_default_verify_paths(handle());
  } else {
    X509_STORE* store = SSL_CTX_get_cert_store(handle());
    // Whatever the user lists is trusted, be it a root, an intermediate or the server's own.
    X509_STORE_set_flags(store, X509_V_FLAG_PARTIAL_CHAIN);
    for (const Certificate& authority : read_certificates(*authorities, "the ca file")) {
      X509_STORE_add_cert(store, authority.get());
    }
  }
  if (identity) use_identity(handle(), *identity);
}

std::string take_error() {
  const char* reason = ERR_reason_error_string(ERR_get_error());
  ERR_clear_error();
  return reason != nullptr ? reason : "unknown error";
}

}  // namespace penstock::tls
