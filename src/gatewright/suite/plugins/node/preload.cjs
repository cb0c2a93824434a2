// Node loads this before anything else, in every process of a check. It gives Jest and Vitest our reporters.
"use strict";
const fs = require("fs");
const path = require("path");
const { Report } = require("./report.cjs");

const RUNS_NO_TESTS = /^(--(version|help|listTests|showConfig|clearCache|init|testResultsProcessor)\b|-[vh]$|(list|bench|init)$)/;

function main(folder) {
  const script = fs.existsSync(process.argv[1] || "") ? fs.realpathSync(process.argv[1]) : "";
  if (process.env.NODE_TEST_CONTEXT) {
    // `node --test` starts a process like this one for each file.
    const report = new Report(folder);
    if (!report.isWanted(script)) process.exit(0);
    report.restoreEnvironment();
  } else if (/\/jest(-cli)?\/bin\/jest\.js$/.test(script)) {
    const options = [`--testResultsProcessor=${path.join(__dirname, "jest.cjs")}`];
    const report = attach(folder, options, escaped);
    if (report) report.start();
  } else if (/\/vitest\/vitest\.mjs$/.test(script)) {
    const usual = process.argv.some((word) => word.startsWith("--reporter")) ? [] : ["--reporter=default"];
    attach(folder, [...usual, `--reporter=${path.join(__dirname, "vitest.mjs")}`], (file) => file);
  } else if (/\/node_modules\/(mocha|ava|jasmine|cypress|@?playwright)\//.test(script)) {
    new Report(folder).restoreEnvironment(); // a runner that these tests start is not the project's
  } else if (!(process.env.PATH || "").startsWith(`${folder}/bin:`)) {
    // This may be npm, whose scripts need the shims. The one that started it has taken them off PATH.
    process.env.PATH = `${folder}/bin:${process.env.PATH}`;
  }
}

// Adds these options to the runner's command line, and those that choose the tests.
function attach(folder, options, fileFilter) {
  const words = process.argv.slice(2);
  if (words.some((word) => RUNS_NO_TESTS.test(word))) return null;
  const report = (globalThis[Symbol.for("gatewright.report")] = new Report(folder));
  report.restoreEnvironment();
  const hasPattern = words.some((word) => /^(-t|--testNamePattern|--test-name-pattern)\b/.test(word));
  const ours = [...options, "--bail=0", ...(hasPattern ? [] : namePattern(report)), ...report.files.map(fileFilter)];
  const theirs = withoutBail(words); // so that every test has a result
  const end = theirs.includes("--") ? theirs.indexOf("--") : theirs.length;
  process.argv.splice(2, Infinity, ...theirs.slice(0, end), ...ours, ...theirs.slice(end));
  return report;
}

function withoutBail(words) {
  const isBail = (word) => /^(--bail|-b)(=|$)/.test(word || "");
  return words.filter((word, at) => !(isBail(word) || (isBail(words[at - 1]) && /^\d+$/.test(word))));
}

function namePattern(report) {
  const titles = (report.only || report.excused).filter((name) => name.includes("::")).map((name) => {
    const title = name.slice(name.indexOf("::") + 2);
    // The engine numbers namesakes, and the runners join titles with a space or with a sign.
    return escaped(title).replace(/ #\d+$/, "(?:$&)?").replace(/ > /g, "(?: >)? ");
  });
  if (titles.length === 0) return [];
  const any = ` ?(?:${titles.join("|")})$`;
  return [`--testNamePattern=${report.only ? `^${any}` : `^(?!${any})`}`];
}

function escaped(text) {
  return text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
}

const folder = process.env.GATEWRIGHT_TESTS;
if (folder && require("worker_threads").isMainThread && fs.existsSync(path.join(folder, "request.json"))) main(folder);
