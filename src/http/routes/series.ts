import { wholeBetween } from "../../contract/fields.ts";
import { SeriesAnswer } from "../../contract/series.ts";
import { spellTime } from "../../contract/spellings.ts";
import { unwrap } from "../../core/refusal.ts";
import { deploymentStub } from "../../objects/env.ts";
import { AT_DEPLOYMENT, addressOf, DEPLOYMENT_PATH } from "../addresses.ts";
import { operation } from "../operation.ts";

const HOUR = 60 * 60;

export const seriesOperation = operation({
  id: "deploymentSeries",
  method: "GET",
  path: `${DEPLOYMENT_PATH}/series`,
  summary: "Each build's share and outcomes over time",
  role: "reader",
  params: AT_DEPLOYMENT,
  input: {
    seconds: wholeBetween(1, 365 * 24 * HOUR)
      .optional()
      .meta({ description: "How far back to look. An hour by default." }),
  },
  output: SeriesAnswer,
  async handle({ env, params, input: { seconds = HOUR } }) {
    const address = addressOf(params);
    const points = unwrap(await deploymentStub(env, address).series(address, seconds * 1000));
    return { points: points.map(({ time, builds }) => ({ time: spellTime(time), builds })) };
  },
});
