import { z } from "zod";
import { ROLES } from "../core/roles.ts";
import { Time } from "./common.ts";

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
