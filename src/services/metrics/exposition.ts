export const METRICS_TYPE = "text/plain; version=0.0.4; charset=utf-8";

export type Labels = Record<string, string>;

export interface Family {
  name: string;
  type: "gauge" | "counter";
  help: string;
  samples: [Labels, number][];
}

const escaped = (value: string): string => value.replace(/["\\]/g, "\\$&").replaceAll("\n", "\\n");

function line(name: string, labels: Labels, value: number): string {
  const pairs = Object.entries(labels).map(([label, text]) => `${label}="${escaped(text)}"`);
  return `${name}${pairs.length > 0 ? `{${pairs.join(",")}}` : ""} ${value === Infinity ? "+Inf" : value}\n`;
}

/** Prometheus's text format, version 0.0.4. */
export const expose = (families: readonly Family[]): string =>
  families
    .flatMap(({ name, type, help, samples }) => [
      `# HELP ${name} ${help}\n# TYPE ${name} ${type}\n`,
      ...samples.map(([labels, value]) => line(name, labels, value)),
    ])
    .join("");
