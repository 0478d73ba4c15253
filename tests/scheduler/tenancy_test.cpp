#include "service/tenancy.h"

#include <gtest/gtest.h>

#include <vector>

namespace hearth::service {
namespace {

TEST(Tenancy, AModelFitsBesideOthersOrAlone) {
  const std::vector<Tenant> tenants = {{.bytes = 60}, {.bytes = 10}};
  EXPECT_TRUE(has_room(tenants, 10, {80}));
  EXPECT_FALSE(has_room(tenants, 11, {80}));
  EXPECT_FALSE(has_room(tenants, 1, {80, 2}));
  EXPECT_TRUE(has_room({}, 100, {80}));
}

TEST(Tenancy, TheLongestIdleLeavesAndABusyOneOnlyAfterItsTurn) {
  std::vector<Tenant> tenants = {{.requests = 1, .idle_seconds = 900, .loaded_seconds = 100, .load_seconds = 30},
                                 {.idle_seconds = 10, .loaded_seconds = 50, .load_seconds = 30}};
  EXPECT_EQ(next_to_leave(tenants), std::nullopt);
  tenants[0].loaded_seconds = 150;
  EXPECT_EQ(next_to_leave(tenants), 0U);
  tenants[1].idle_seconds = 30;
  EXPECT_EQ(next_to_leave(tenants), 1U);
}

TEST(Tenancy, OneThatWasJustUsedDoesNotLeaveBeforeOneThatHasBeenIdleLonger) {
  std::vector<Tenant> tenants = {{.idle_seconds = 1, .loaded_seconds = 1000, .load_seconds = 30},
                                 {.idle_seconds = 20, .loaded_seconds = 50, .load_seconds = 30}};
  EXPECT_EQ(next_to_leave(tenants), std::nullopt);
  tenants[1].idle_seconds = 30;
  EXPECT_EQ(next_to_leave(tenants), 1U);
}

}  // namespace
}  // namespace hearth::service
