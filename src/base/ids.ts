import { createHash, randomBytes } from "node:crypto";

export function newToken(): { token: string; digest: string } {
  const token = randomBytes(16).toString("hex");
  return { token, digest: digestOf(token) };
}

export function digestOf(token: string): string {
  return createHash("sha256").update(token).digest("hex");
}

export function newId(): string {
  return randomBytes(6).toString("hex");
}
