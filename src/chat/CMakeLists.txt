hearth_module(chat
  SOURCES
    conversation.cpp exact_json.cpp json_text.cpp markup.cpp omissions.cpp tool_results.cpp
    calls/call_styles.cpp calls/call_writer.cpp calls/table_call_parser.cpp calls/tag_call_matcher.cpp
    calls/tagged_arguments.cpp calls/text_fit.cpp calls/unmarked_calls.cpp format/reply_families.cpp
    calls/script_matcher.cpp calls/tool_rules.cpp
    calls/xml_call_matcher.cpp calls/xml_call_parser.cpp calls/xml_reading.cpp calls/xml_tags.cpp
    format/chat_template.cpp format/choose.cpp format/client_text.cpp format/date.cpp format/family.cpp
    format/format.cpp format/gemma4.cpp format/gpt_oss.cpp format/harmony.cpp format/qwen.cpp
    format/sampling.cpp format/template_format.cpp format/template_messages.cpp format/template_probe.cpp
    format/template_turns.cpp
    diff/ids.cpp diff/listings.cpp diff/note.cpp diff/preamble.cpp diff/replies.cpp diff/rewrite.cpp
    diff/system_change.cpp diff/text_change.cpp
    journal/conversations.cpp journal/deletion.cpp journal/entry.cpp journal/evidence.cpp journal/exchange.cpp journal/files.cpp
    journal/find_parent.cpp journal/history.cpp journal/journal.cpp journal/migration.cpp journal/packing.cpp
    journal/responses.cpp journal/search.cpp journal/threads.cpp journal/title.cpp
    prompt/assembler.cpp prompt/infill.cpp prompt/kept_images.cpp prompt/opening.cpp prompt/prompter.cpp prompt/seen.cpp
    prompt/spacing.cpp prompt/stabilizer.cpp prompt/undo_rewrites.cpp
    reply/answer_matcher.cpp reply/constrained_sampler.cpp reply/loop_guard.cpp reply/parser.cpp reply/reply.cpp
    reply/lexer.cpp reply/token_mask.cpp
    schema/automaton.cpp schema/characters.cpp schema/json_matcher.cpp schema/keywords.cpp schema/loose_json.cpp
    schema/members.cpp schema/number_range.cpp schema/overlap.cpp schema/regex.cpp schema/schema.cpp
    schema/inlined_schema.cpp schema/json_translator.cpp schema/text_rule.cpp schema/types.cpp
  USES hearth_base hearth_io hearth_jinja hearth_engine hearth_store nlohmann_json::nlohmann_json)
