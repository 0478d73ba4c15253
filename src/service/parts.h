// What a Service owns. Only its own source files include this. Each part says which thread may use it.
#pragma once

#include "scheduler/scheduler.h"
#include "service/job_factory.h"
#include "service/rewarmer.h"
#include "service/service.h"

namespace hearth::service {

// Each may refer to those before it.
struct Service::Parts {
  std::shared_ptr<Storage> storage;
  std::unique_ptr<engine::Model> model;
  std::unique_ptr<engine::Projector> projector;  // may be null
  std::unique_ptr<chat::Format> format;
  MemoryPlan plan;
  std::unique_ptr<engine::Context> context;
  std::optional<cache::Cache> cache;
  std::optional<chat::Prompter> prompter;
  std::optional<JobFactory> jobs;
  std::optional<Rewarmer> rewarmer;
  std::optional<scheduler::Flusher> flusher;
  std::optional<explain::MissExplainer> explainer;
  std::optional<scheduler::Sharing> sharing;
  std::shared_ptr<explain::StatusBoard> board;
  std::optional<scheduler::Scheduler> scheduler;
};

}  // namespace hearth::service
