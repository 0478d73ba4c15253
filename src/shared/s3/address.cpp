#include "shared/s3/address.h"

#include <ranges>

#include "base/platform.h"

namespace hearth::shared {
namespace {

std::string first_variable(std::initializer_list<const char*> names, std::string_view otherwise = "") {
  for (const char* name : names) {
    if (const auto value = env(name); value && !value->empty()) return *value;
  }
  return std::string(otherwise);
}

}  // namespace

Result<Address> Address::parse(std::string_view name) {
  constexpr std::string_view kScheme = "s3://";
  const std::string_view path = name.starts_with(kScheme) ? name.substr(kScheme.size()) : "";
  const std::string_view bucket = path.substr(0, path.find('/'));
  if (bucket.empty() || bucket.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789.-") != std::string_view::npos) {
    return fail("the shared cache must be s3://BUCKET or s3://BUCKET/PREFIX, with a bucket's name in lower case");
  }
  Address address{.name = std::string(name),
                  .url = first_variable({"AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"}),
                  .region = first_variable({"AWS_REGION", "AWS_DEFAULT_REGION"}, "us-east-1"),
                  .access_key = first_variable({"AWS_ACCESS_KEY_ID"}),
                  .secret_key = first_variable({"AWS_SECRET_ACCESS_KEY"}),
                  .session_token = first_variable({"AWS_SESSION_TOKEN"})};
  for (const auto word : path.substr(bucket.size()) | std::views::split('/')) {
    const std::string part(word.begin(), word.end());
    // libcurl would take these out of the URL.
    if (part == "." || part == "..") return fail("the shared cache's prefix cannot have a part `{}`", part);
    if (!part.empty()) address.prefix += part + '/';
  }
  if (address.access_key.empty() || address.secret_key.empty()) {
    return fail("the shared cache needs AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY");
  }
  if (address.url.empty()) {
    // Amazon's certificates do not cover a name with dots.
    const bool in_host = bucket.find('.') == std::string_view::npos;
    address.url = in_host ? fmt::format("https://{}.s3.{}.amazonaws.com", bucket, address.region)
                          : fmt::format("https://s3.{}.amazonaws.com/{}", address.region, bucket);
    return address;
  }
  if (!address.url.starts_with("http://") && !address.url.starts_with("https://")) {
    return fail("AWS_ENDPOINT_URL must start with http:// or https://");
  }
  while (address.url.ends_with('/')) address.url.pop_back();
  address.url += fmt::format("/{}", bucket);
  return address;
}

}  // namespace hearth::shared
