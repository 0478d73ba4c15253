hearth_module(chat
  SOURCES ambiguity.cpp builtin_format.cpp call_parser.cpp format.cpp grammar.cpp journal.cpp json_text.cpp lineage.cpp
          markup.cpp prompter.cpp qwen_format.cpp replay.cpp reply.cpp reply_parser.cpp schema.cpp stabilizer.cpp
          steering.cpp text_change.cpp transcripts.cpp
  USES hearth_base hearth_cache hearth_engine hearth_store nlohmann_json::nlohmann_json)
