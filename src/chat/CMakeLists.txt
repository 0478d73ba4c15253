hearth_module(chat
  SOURCES
    conversation.cpp json_text.cpp tool_results.cpp
    format/builtin.cpp format/format.cpp format/markup.cpp format/qwen.cpp format/qwen_call_parser.cpp
    format/qwen_reply.cpp
    prompt/ancestry.cpp prompt/assembler.cpp prompt/comparison.cpp prompt/history.cpp prompt/journal.cpp
    prompt/lineage.cpp prompt/past_request.cpp prompt/preamble.cpp prompt/prompter.cpp prompt/replay.cpp prompt/restorer.cpp
    prompt/rewrite.cpp prompt/spacing.cpp prompt/stabilizer.cpp prompt/text_change.cpp prompt/transcripts.cpp
    reply/constrained_sampler.cpp reply/parser.cpp reply/reply.cpp
    schema/ambiguity.cpp schema/grammar.cpp schema/types.cpp
  USES hearth_base hearth_io hearth_engine hearth_store nlohmann_json::nlohmann_json)
