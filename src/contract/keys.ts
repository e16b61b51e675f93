import { z } from "zod";
import { ROLES } from "../core/roles.ts";
import type { ApiKey } from "../core/stored/server.ts";
import { Time } from "./common.ts";
import { spellTime } from "./spellings.ts";

export const WireKey = z.object({
  id: z.string(),
  name: z.string(),
  role: z.enum(ROLES),
  namespace: z.string().nullable().meta({ description: "null reaches every namespace." }),
  createTime: Time,
});
export type WireKey = z.infer<typeof WireKey>;

export const NewKeyAnswer = WireKey.extend({
  token: z.string().optional().meta({ description: "Shown once. A repeated request does not return it." }),
});
export type NewKeyAnswer = z.infer<typeof NewKeyAnswer>;

export const spellKey = ({ id, name, role, namespace, createdAt }: ApiKey): WireKey => ({
  id,
  name,
  role,
  namespace,
  createTime: spellTime(createdAt),
});
