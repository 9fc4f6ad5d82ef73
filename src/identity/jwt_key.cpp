#include "identity/jwt_key.hpp"

#include <openssl/ec.h>
#include <openssl/err.h>
#include <openssl/hmac.h>
#include <openssl/pem.h>
#include <openssl/rsa.h>

#include <array>

#include "base/owned.hpp"

namespace penstock::identity {
namespace {

const unsigned char* bytes_of(std::string_view text) {
  return reinterpret_cast<const unsigned char*>(text.data());
}

// Null for EdDSA, which has its own, and for what is no algorithm.
const EVP_MD* hash_for(std::string_view algorithm) {
  if (algorithm.size() != std::string_view("HS256").size()) return nullptr;
  if (algorithm.ends_with("256")) return EVP_sha256();
  if (algorithm.ends_with("384")) return EVP_sha384();
  return algorithm.ends_with("512") ? EVP_sha512() : nullptr;
}

bool is_mac_of(std::string_view text, std::string_view secret, const EVP_MD* hash,
               std::string_view signature) {
  std::array<unsigned char, EVP_MAX_MD_SIZE> mac{};
  unsigned size = 0;
  return HMAC(hash, secret.data(), static_cast<int>(secret.size()), bytes_of(text), text.size(),
              mac.data(), &size) != nullptr &&
         size == signature.size() && CRYPTO_memcmp(mac.data(), signature.data(), size) == 0;
}

// A token has ECDSA's two numbers side by side, and OpenSSL wants them in DER. Empty if they are
// not as wide as the curve.
std::string ecdsa_as_der(std::string_view signature, const EVP_PKEY* key) {
  const int width = (EVP_PKEY_get_bits(key) + 7) / 8;
  if (std::ssize(signature) != 2 * width) return {};
  const Owned<ECDSA_SIG, ECDSA_SIG_free> numbers(ECDSA_SIG_new());
  ECDSA_SIG_set0(numbers.get(), BN_bin2bn(bytes_of(signature), width, nullptr),
                 BN_bin2bn(bytes_of(signature) + width, width, nullptr));
  std::string der(i2d_ECDSA_SIG(numbers.get(), nullptr), '\0');
  auto* end = reinterpret_cast<unsigned char*>(der.data());
  i2d_ECDSA_SIG(numbers.get(), &end);
  return der;
}

bool is_signature_of(std::string_view text, EVP_PKEY* key, std::string_view algorithm,
                     std::string_view signature) {
  const Owned<EVP_MD_CTX, EVP_MD_CTX_free> context(EVP_MD_CTX_new());
  EVP_PKEY_CTX* options = nullptr;
  const bool is_good =
      EVP_DigestVerifyInit(context.get(), &options, hash_for(algorithm), nullptr, key) == 1 &&
      (!algorithm.starts_with("PS") ||
       EVP_PKEY_CTX_set_rsa_padding(options, RSA_PKCS1_PSS_PADDING) == 1) &&
      EVP_DigestVerify(context.get(), bytes_of(signature), signature.size(), bytes_of(text),
                       text.size()) == 1;
  // A failure left on this thread's queue would be blamed on its next TLS call.
  ERR_clear_error();
  return is_good;
}

}  // namespace

std::optional<JwtKey> JwtKey::from_public_key(EVP_PKEY* key) {
  Kind kind{};
  switch (key == nullptr ? EVP_PKEY_NONE : EVP_PKEY_base_id(key)) {
    case EVP_PKEY_RSA: kind = Kind::rsa; break;
    case EVP_PKEY_EC: kind = Kind::elliptic_curve; break;
    case EVP_PKEY_ED25519: kind = Kind::edwards_curve; break;
    default: return std::nullopt;
  }
  EVP_PKEY_up_ref(key);
  return JwtKey{.kind = kind, .public_key = {key, EVP_PKEY_free}};
}

std::vector<JwtKey> JwtKey::from_pem(const std::string& pem) {
  std::vector<JwtKey> keys;
  const Owned<BIO, BIO_free> in(BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())));
  char* label = nullptr;
  char* headers = nullptr;
  unsigned char* der = nullptr;
  for (long size = 0; PEM_read_bio(in.get(), &label, &headers, &der, &size) == 1;) {
    const std::string_view kind = label;
    const unsigned char* cursor = der;
    Owned<EVP_PKEY, EVP_PKEY_free> key;
    if (kind == PEM_STRING_PUBLIC) {
      key.reset(d2i_PUBKEY(nullptr, &cursor, size));
    } else if (kind == PEM_STRING_RSA_PUBLIC) {
      key.reset(d2i_PublicKey(EVP_PKEY_RSA, nullptr, &cursor, size));
    } else if (kind == PEM_STRING_X509) {
      const Owned<X509, X509_free> certificate(d2i_X509(nullptr, &cursor, size));
      if (certificate) key.reset(X509_get_pubkey(certificate.get()));
    }
    if (auto usable = from_public_key(key.get())) keys.push_back(*std::move(usable));
    OPENSSL_free(label);
    OPENSSL_free(headers);
    OPENSSL_free(der);
  }
  ERR_clear_error();
  return keys;
}

bool JwtKey::supports(std::string_view algorithm) const {
  const auto is_of = [&](std::string_view family) {
    return algorithm.starts_with(family) && hash_for(algorithm) != nullptr;
  };
  switch (kind) {
    case Kind::secret: return is_of("HS");
    case Kind::rsa: return is_of("RS") || is_of("PS");
    case Kind::elliptic_curve: return is_of("ES");
    // RFC 9864 gives the same algorithm its second name.
    case Kind::edwards_curve: return algorithm == "EdDSA" || algorithm == "Ed25519";
  }
  return false;
}

bool JwtKey::has_signed(std::string_view text, std::string_view algorithm,
                        std::string_view signature) const {
  if (!supports(algorithm)) return false;
  if (kind == Kind::secret) return is_mac_of(text, secret, hash_for(algorithm), signature);
  const std::string encoded = kind == Kind::elliptic_curve
                                  ? ecdsa_as_der(signature, public_key.get())
                                  : std::string(signature);
  return is_signature_of(text, public_key.get(), algorithm, encoded);
}

bool JwtKey::operator==(const JwtKey& other) const {
  return kind == other.kind && secret == other.secret && id == other.id &&
         (kind == Kind::secret || EVP_PKEY_eq(public_key.get(), other.public_key.get()) == 1);
}

}  // namespace penstock::identity
