// Where a bucket is, and the credentials for it. Plain values, for any thread.
#pragma once

#include <string>

#include "base/result.h"

namespace hearth::shared {

struct Address {
  // Reads s3://BUCKET/PREFIX, and the AWS_ variables.
  static Result<Address> parse(std::string_view name);

  std::string name;    // as the user gave it
  std::string url;     // of the bucket, without a slash at the end
  std::string prefix;  // empty, or with a slash at the end
  std::string region;
  std::string access_key;
  std::string secret_key;
  std::string session_token;
};

}  // namespace hearth::shared
