hearth_module(chat
  SOURCES
    conversation.cpp exact_json.cpp json_text.cpp markup.cpp tool_results.cpp
    calls/call_styles.cpp calls/call_writer.cpp calls/table_call_parser.cpp calls/tag_call_matcher.cpp
    calls/tagged_arguments.cpp calls/text_fit.cpp calls/unmarked_calls.cpp format/reply_families.cpp
    calls/script_matcher.cpp calls/tool_rules.cpp
    calls/xml_call_matcher.cpp calls/xml_call_parser.cpp calls/xml_reading.cpp calls/xml_tags.cpp
    format/chat_template.cpp format/choose.cpp format/client_text.cpp format/date.cpp format/family.cpp
    format/format.cpp format/gemma4.cpp format/gpt_oss.cpp format/harmony.cpp format/qwen.cpp
    format/sampling.cpp format/template_format.cpp format/template_messages.cpp format/template_probe.cpp
    format/template_turns.cpp
    prompt/about.cpp prompt/ancestry.cpp prompt/assembler.cpp prompt/comparison.cpp prompt/history.cpp prompt/journal.cpp
    prompt/journal_format.cpp prompt/landmarks.cpp prompt/lineage.cpp prompt/past_request.cpp prompt/preamble.cpp prompt/prompter.cpp prompt/replay.cpp prompt/restorer.cpp
    prompt/rewrite.cpp prompt/spacing.cpp prompt/stabilizer.cpp prompt/text_change.cpp prompt/transcripts.cpp
    prompt/ids.cpp prompt/listings.cpp prompt/note.cpp prompt/system_change.cpp
    reply/answer_matcher.cpp reply/constrained_sampler.cpp reply/loop_guard.cpp reply/parser.cpp reply/reply.cpp
    reply/lexer.cpp reply/token_mask.cpp
    schema/automaton.cpp schema/characters.cpp schema/json_matcher.cpp schema/keywords.cpp schema/loose_json.cpp
    schema/members.cpp schema/number_range.cpp schema/overlap.cpp schema/regex.cpp schema/schema.cpp
    schema/inlined_schema.cpp schema/json_translator.cpp schema/text_rule.cpp schema/types.cpp
  USES hearth_base hearth_io hearth_jinja hearth_engine hearth_store nlohmann_json::nlohmann_json)
