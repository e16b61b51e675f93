// Writes the options' part of rampline.schema.json from the table of options. A test fails while the file is behind.
import { readFileSync, writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { BEHAVIORS, MOST_OPTION_SECONDS, OPTION_KEYS, OPTIONS, perOption } from "../src/core/options.ts";

const [NULL, VARIABLE] = [{ type: "null" }, { $ref: "#/definitions/variable" }];

const FORMS = perOption({
  flag: () => [{ type: "boolean" }, NULL, VARIABLE],
  name: () => [{ $ref: "#/definitions/text" }, NULL],
  behavior: () => [{ enum: [...BEHAVIORS, null] }, VARIABLE],
  seconds: ({ least = 0 }) => [{ type: "number", minimum: least, maximum: MOST_OPTION_SECONDS }, NULL, VARIABLE],
});

export const OPTION_PROPERTIES = {
  ...Object.fromEntries(OPTION_KEYS.map((key) => [key, { description: OPTIONS[key].summary, anyOf: FORMS[key] }])),
  unset: { description: "Options that go back to inheriting.", type: "array", items: { enum: OPTION_KEYS } },
};

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  const file = new URL("../rampline.schema.json", import.meta.url);
  const schema = JSON.parse(readFileSync(file, "utf8"));
  schema.definitions.options.properties = OPTION_PROPERTIES;
  writeFileSync(file, JSON.stringify(schema, null, 2));
}
