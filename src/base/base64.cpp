#include "base/base64.h"

#include <openssl/evp.h>

#include <memory>

namespace hearth {

std::string encode_base64(std::string_view bytes) {
  std::string text((bytes.size() + 2) / 3 * 4 + 1, '\0');
  text.resize(EVP_EncodeBlock(reinterpret_cast<unsigned char*>(text.data()),
                              reinterpret_cast<const unsigned char*>(bytes.data()), static_cast<int>(bytes.size())));
  return text;
}

std::optional<std::string> decode_base64(std::string_view text) {
  const std::unique_ptr<EVP_ENCODE_CTX, void (*)(EVP_ENCODE_CTX*)> context(EVP_ENCODE_CTX_new(), EVP_ENCODE_CTX_free);
  // OpenSSL takes a dash for the end of the data.
  if (!context || text.find('-') != std::string_view::npos) return std::nullopt;
  EVP_DecodeInit(context.get());
  std::string bytes(text.size() / 4 * 3 + 3, '\0');
  auto* out = reinterpret_cast<unsigned char*>(bytes.data());
  int most = 0;
  int rest = 0;
  if (EVP_DecodeUpdate(context.get(), out, &most, reinterpret_cast<const unsigned char*>(text.data()),
                       static_cast<int>(text.size())) < 0 ||
      EVP_DecodeFinal(context.get(), out + most, &rest) < 0) {
    return std::nullopt;
  }
  bytes.resize(most + rest);
  return bytes;
}

}  // namespace hearth
