import { z } from "zod";
import { namespace } from "../../contract/fields.ts";
import { authorize } from "../../core/roles.ts";
import { expose, METRICS_TYPE } from "../../services/metrics/exposition.ts";
import { familiesOf } from "../../services/metrics/families.ts";
import { scrape } from "../../services/metrics/scrape.ts";
import { operation } from "../operation.ts";

export const metricsOperation = operation({
  id: "metrics",
  method: "GET",
  path: "/metrics",
  summary: "Every build and rollout that the key may read, in Prometheus's text format",
  role: "reader",
  narrowsToKey: true,
  params: {},
  input: { namespace: namespace.optional() },
  output: z.string(),
  mediaType: METRICS_TYPE,
  async handle(call) {
    const { principal, input } = call;
    const wanted = input.namespace ?? principal.namespace;
    authorize(principal, "reader", wanted);
    return new Response(expose(familiesOf(await scrape(call, wanted))), { headers: { "content-type": METRICS_TYPE } });
  },
});
