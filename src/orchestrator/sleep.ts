export { heartbeatMs, sleptSince } from "../protocol/sleep.ts";
