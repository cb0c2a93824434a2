// A shim runs this in place of `node --test`, to add our reporter to those that the command has.
//
// NODE_OPTIONS cannot do that: Node refuses to start unless there is one destination for each reporter.
"use strict";
const { spawnSync } = require("child_process");
const path = require("path");

const words = process.argv.slice(2);
const given = [...words, ...(process.env.NODE_OPTIONS || "").split(" ")];
const has = (option) => given.some((word) => word.split("=")[0] === option);
const ours = [];
if (process.allowedNodeEnvironmentFlags.has("--test-reporter")) {
  const usual = parseInt(process.versions.node, 10) >= 23 ? "spec" : "tap";
  if (!has("--test-reporter")) ours.push(`--test-reporter=${usual}`);
  if (!has("--test-reporter-destination")) ours.push("--test-reporter-destination=stdout");
  // It prints nothing, so it may share standard output with another, whichever way the destinations are paired.
  ours.push(`--test-reporter=${path.join(__dirname, "node_test.cjs")}`, "--test-reporter-destination=stdout");
}
const ended = spawnSync(process.execPath, [...ours, ...words], { stdio: "inherit" });
if (ended.signal) process.kill(process.pid, ended.signal);
process.exit(ended.status === null ? 1 : ended.status);
