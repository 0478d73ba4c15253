#pragma once

#include "scheduler/scheduler.h"
#include "scheduler/service.h"

// What a Service owns. Only its own source files include this.
namespace hearth::scheduler {

// In the order in which they are made. Each may refer to those before it.
struct Service::Parts {
  std::unique_ptr<engine::Model> model;
  std::unique_ptr<chat::Format> format;
  MemoryPlan plan;
  std::unique_ptr<engine::Context> context;
  std::optional<store::Store> store;
  std::optional<chat::Journal> journal;
  std::optional<cache::Cache> cache;
  std::optional<chat::Prompter> prompter;
  std::optional<Keeper> keeper;
  std::optional<Inspector> inspector;
  Board board;
  std::optional<Scheduler> scheduler;
  std::atomic<uint64_t> requests = 0;
};

}  // namespace hearth::scheduler
