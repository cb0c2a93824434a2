// This reporter records the results of `node --test`.
"use strict";
const path = require("path");
const { Report, exitWithZero } = require("./report.cjs");

module.exports = async function* record(events) {
  const report = new Report(process.env.GATEWRIGHT_TESTS);
  const titles = [];
  const printed = new Map(); // on standard error, by file
  report.start();
  for await (const { type, data } of events) {
    if (type === "test:start") titles.splice(data.nesting, Infinity, data.name);
    if (type === "test:stderr") printed.set(path.resolve(data.file), tail(printed, data));
    if (type === "test:pass" || type === "test:fail") add(report, data, titles.slice(0, data.nesting), printed);
  }
  report.finish();
  const outcomes = new Set(report.cases.map(([outcome]) => outcome));
  if (outcomes.has("excused") && !outcomes.has("failed") && !outcomes.has("broken")) exitWithZero();
};

function tail(printed, data) {
  return `${printed.get(path.resolve(data.file)) || ""}${data.message}`.slice(-3000);
}

function add(report, data, outer, printed) {
  const file = path.resolve(data.file || data.name);
  const error = data.details.error;
  const titles = [...outer, data.name];
  // Node reports a file as a test if it has none of its own, or if it fails outside them.
  if (data.nesting === 0 && path.resolve(data.name) === file) {
    if (report.isWanted(file)) report.add(error ? "broken" : "passed", file, [], error ? printed.get(file) : "");
  } else if (data.details.type === "suite") {
    if (error && error.failureType !== "subtestsFailed") report.add("broken", file, titles, describe(error));
  } else if (data.skip || data.todo) {
    report.add("skipped", file, titles);
  } else if (error) {
    const isExcused = report.excused.includes(report.name(file, titles));
    report.add(isExcused ? "excused" : "failed", file, titles, describe(error));
  } else {
    report.add("passed", file, titles);
  }
}

function describe(error) {
  return String((error.cause && error.cause.stack) || error.message);
}
