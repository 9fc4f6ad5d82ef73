#include "identity/jwt_key.hpp"

#include <openssl/core_names.h>
#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/param_build.h>

#include <boost/json/parse.hpp>

#include "base/digest.hpp"
#include "base/owned.hpp"

namespace penstock::identity {
namespace {

namespace json = boost::json;
using Builder = Owned<OSSL_PARAM_BLD, OSSL_PARAM_BLD_free>;
using PublicKey = Owned<EVP_PKEY, EVP_PKEY_free>;

constexpr std::size_t max_keys = 100;

std::string text_at(const json::object& entry, std::string_view name) {
  const json::value* value = entry.if_contains(name);
  return value != nullptr && value->is_string() ? std::string(value->get_string()) : "";
}

std::string bytes_at(const json::object& entry, std::string_view name) {
  return decode_base64url(text_at(entry, name)).value_or("");
}

PublicKey build(const char* type, const Builder& builder) {
  const Owned<OSSL_PARAM, OSSL_PARAM_free> parameters(OSSL_PARAM_BLD_to_param(builder.get()));
  const Owned<EVP_PKEY_CTX, EVP_PKEY_CTX_free> context(
      EVP_PKEY_CTX_new_from_name(nullptr, type, nullptr));
  EVP_PKEY* key = nullptr;
  if (parameters && EVP_PKEY_fromdata_init(context.get()) == 1) {
    EVP_PKEY_fromdata(context.get(), &key, EVP_PKEY_PUBLIC_KEY, parameters.get());
  }
  return PublicKey(key);
}

PublicKey read_rsa(const json::object& entry) {
  const auto number_at = [&](std::string_view name) {
    const std::string bytes = bytes_at(entry, name);
    return Owned<BIGNUM, BN_free>(BN_bin2bn(reinterpret_cast<const unsigned char*>(bytes.data()),
                                            static_cast<int>(bytes.size()), nullptr));
  };
  const auto modulus = number_at("n");
  const auto exponent = number_at("e");
  if (BN_is_zero(modulus.get()) == 1 || BN_is_zero(exponent.get()) == 1) return nullptr;
  const Builder builder(OSSL_PARAM_BLD_new());
  OSSL_PARAM_BLD_push_BN(builder.get(), OSSL_PKEY_PARAM_RSA_N, modulus.get());
  OSSL_PARAM_BLD_push_BN(builder.get(), OSSL_PKEY_PARAM_RSA_E, exponent.get());
  return build("RSA", builder);
}

PublicKey read_curve_point(const json::object& entry, bool is_edwards) {
  const std::string curve = text_at(entry, "crv");
  const std::string point =
      is_edwards ? bytes_at(entry, "x") : '\x04' + bytes_at(entry, "x") + bytes_at(entry, "y");
  const Builder builder(OSSL_PARAM_BLD_new());
  if (!is_edwards)
    OSSL_PARAM_BLD_push_utf8_string(builder.get(), OSSL_PKEY_PARAM_GROUP_NAME, curve.c_str(), 0);
  OSSL_PARAM_BLD_push_octet_string(builder.get(), OSSL_PKEY_PARAM_PUB_KEY, point.data(),
                                   point.size());
  return build(is_edwards ? curve.c_str() : "EC", builder);
}

std::optional<JwtKey> read_key(const json::object& entry) {
  if (text_at(entry, "use") == "enc") return std::nullopt;
  const std::string type = text_at(entry, "kty");
  PublicKey key;
  if (type == "RSA") key = read_rsa(entry);
  if (type == "EC" || type == "OKP") key = read_curve_point(entry, type == "OKP");
  std::optional<JwtKey> result = JwtKey::from_public_key(key.get());
  if (result) result->id = text_at(entry, "kid");
  return result;
}

}  // namespace

std::optional<std::vector<JwtKey>> read_key_set(std::string_view text) {
  boost::system::error_code error;
  const json::value document = json::parse(text, error);
  const json::value* entries =
      document.is_object() ? document.get_object().if_contains("keys") : nullptr;
  if (entries == nullptr || !entries->is_array()) return std::nullopt;
  std::vector<JwtKey> keys;
  for (const json::value& entry : entries->get_array()) {
    if (!entry.is_object() || keys.size() == max_keys) continue;
    if (auto key = read_key(entry.get_object())) keys.push_back(*std::move(key));
  }
  ERR_clear_error();
  return keys;
}

}  // namespace penstock::identity
