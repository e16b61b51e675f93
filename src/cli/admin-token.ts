import { randomBytes } from "node:crypto";
import { badUsage } from "./errors.ts";

export const TOKEN_NAME = "RAMPLINE_TOKEN";

export function makeToken(): string {
  return randomBytes(32).toString("hex");
}

/** Refuses a token that no client could send in an Authorization header. */
export function checkAdminToken(text: string, source: string): string {
  const token = text.trim();
  if (/^[\x21-\x7e]+$/.test(token)) return token;
  throw badUsage(`${source} must hold printable ASCII with no spaces. Correct it, or remove it to have a token made.`);
}

export function tokenFromEnvironment(): string | undefined {
  const token = process.env[TOKEN_NAME];
  return token ? checkAdminToken(token, TOKEN_NAME) : undefined;
}
