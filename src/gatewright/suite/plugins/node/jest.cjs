// Jest hands this its results once every test has run.
"use strict";

module.exports = (results) => {
  const report = globalThis[Symbol.for("gatewright.report")];
  for (const file of results.testResults) {
    if (file.testExecError) report.add("broken", file.testFilePath, [], file.failureMessage || "");
    for (const test of file.testResults) {
      const outcome = ["passed", "failed"].includes(test.status) ? test.status : "skipped";
      report.add(outcome, file.testFilePath, [...test.ancestorTitles, test.title], test.failureMessages.join("\n"));
    }
  }
  report.finish();
  return results;
};
