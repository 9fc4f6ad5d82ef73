#pragma once

#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

struct ssl_ctx_st;
struct ssl_st;

namespace penstock::tls {

// A certificate chain and its private key, as PEM text.
struct CertificateAndKey {
  std::string chain;
  std::string key;

  friend bool operator==(const CertificateAndKey&, const CertificateAndKey&) = default;
};

// What is wrong with a certificate, a key or a list of authorities.
struct CertificateError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct Deleter {
  void operator()(ssl_ctx_st* context) const;
  void operator()(ssl_st* session) const;
};
using ContextHandle = std::unique_ptr<ssl_ctx_st, Deleter>;

// A listener's certificates. All workers share one context, so a session resumes on any of them.
class ServerContext {
 public:
  // Throws CertificateError. The first identity also serves the names that no other one covers.
  void add(const CertificateAndKey& identity);

  ssl_ctx_st* handle() const { return contexts_.front().get(); }
  const std::vector<CertificateAndKey>& identities() const { return identities_; }

 private:
  static int choose_by_name(ssl_st* session, int* alert, void* self);

  std::vector<CertificateAndKey> identities_;
  std::vector<ContextHandle> contexts_;
};

// How to verify an upstream's certificate, and which client certificate to present.
class ClientContext {
 public:
  // Throws CertificateError. With no `authorities`, the system's are trusted.
  ClientContext(const std::optional<std::string>& authorities,
                const std::optional<CertificateAndKey>& identity);

  ssl_ctx_st* handle() const { return context_.get(); }

 private:
  ContextHandle context_;
};

// The oldest error that OpenSSL has queued on this thread. Empties the queue.
std::string take_error();

}  // namespace penstock::tls
