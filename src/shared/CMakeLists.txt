find_package(EXPAT REQUIRED)

hearth_module(shared
  SOURCES download.cpp fetch.cpp health.cpp manifest.cpp publisher.cpp tier.cpp upkeep.cpp
          s3/address.cpp s3/bucket.cpp s3/xml.cpp
  USES hearth_base hearth_cache hearth_io hearth_store EXPAT::EXPAT)
