// Prints the JSON schemas that Zod makes of some typical types.
const { z } = require("zod");

const Node = z.object({
  name: z.string().max(4),
  get child() {
    return Node.optional();
  },
});
const types = [
  z.object({ id: z.uuid(), mail: z.email(), when: z.iso.datetime(), day: z.iso.date(), host: z.ipv4() }),
  z.object({ count: z.int().min(1).max(5), share: z.number().gt(0).lt(1), even: z.int().multipleOf(2) }),
  z.object({ tag: z.string().regex(/^[a-z]{2}-\d{1,3}$/), file: z.string().startsWith("a/").max(6).nullable() }),
  z.discriminatedUnion("kind", [
    z.object({ kind: z.literal("a"), pair: z.tuple([z.boolean(), z.enum(["x", "y"])]) }),
    z.object({ kind: z.literal("b"), items: z.array(z.int()).min(1).max(3) }),
  ]),
  z.record(z.enum(["up", "down"]), z.boolean()),
  Node,
];
console.log(JSON.stringify(types.map((type) => z.toJSONSchema(type))));
