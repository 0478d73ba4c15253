// Talks to the server at the given address through Ollama's JavaScript client, and prints what it got.
const { Ollama } = require("ollama");

async function talk(host, seed) {
  const ollama = new Ollama({ host });
  const model = (await ollama.list()).models[0].name;
  const tools = [{ type: "function", function: { name: "look", parameters: { type: "object" } } }];
  const messages = [{ role: "user", content: "Look" }];
  const reply = { role: "assistant", content: "", thinking: "", tool_calls: [] };
  for await (const { message } of await ollama.chat({ model, messages, tools, think: true, stream: true, options: { seed } })) {
    reply.content += message.content;
    reply.thinking += message.thinking ?? "";
    reply.tool_calls.push(...(message.tool_calls ?? []));
  }
  messages.push(reply, { role: "tool", tool_name: "look", content: "ok" });
  return {
    reply,
    next: await ollama.chat({ model, messages, tools, think: true }),
    generated: (await ollama.generate({ model, prompt: "Hello", options: { seed } })).done_reason,
    shown: (await ollama.show({ model })).capabilities,
    loaded: (await ollama.ps()).models.map((one) => one.name),
    version: (await ollama.version()).version,
    pulled: await ollama.pull({ model }).catch((error) => error.message),
  };
}

talk(process.argv[2], Number(process.argv[3])).then((got) => console.log(JSON.stringify(got)));
