// The flags of `serve`, in the sets that other commands share. For the main thread.
#pragma once

#include "api/server.h"
#include "cli/flags/command.h"

namespace hearth::cli {

void add_engine_flags(Command& command, engine::ModelOptions& model, int& threads, engine::KvType& kv_type);
void add_folder_flag(Command& command, store::Options& store);
void add_shared_flag(Command& command, std::optional<shared::Address>& address);
void add_limit_flags(Command& command, store::Options& store);
// Those in which one model of a server may differ from another. They include the engine's.
void add_model_flags(Command& command, service::Options& service);
void add_reply_flags(Command& command, scheduler::ReplyDefaults& defaults);
void add_name_flag(Command& command, std::string& name);
// Those of a model and of the cache.
void add_service_flags(Command& command, service::Options& service);
void add_fleet_flags(Command& command, service::FleetOptions& fleet);
void add_server_flags(Command& command, api::ServerOptions& server);

}  // namespace hearth::cli
