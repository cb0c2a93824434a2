// A plugin learns from a Report which tests are wanted, and gives it their outcomes. recording.py has the format.
"use strict";
const fs = require("fs");
const path = require("path");

const PLUGINS = path.dirname(__dirname);
const LONGEST_OUTPUT = 3000;

class Report {
  constructor(folder) {
    const request = JSON.parse(fs.readFileSync(path.join(folder, "request.json"), "utf8"));
    this.folder = folder;
    this.root = request.root;
    this.only = request.only;
    this.files = request.files.map((file) => path.join(request.root, file));
    this.excused = request.excused;
    this.cases = [];
    this.file = path.join(folder, `${process.pid}-${Math.random().toString(16).slice(2)}`);
  }

  // Takes our variables out of the environment, so that the tests see what they would in a clone.
  restoreEnvironment() {
    delete process.env.GATEWRIGHT_TESTS;
    remove("PATH", `${this.folder}/bin`, ":");
    remove("PYTHONPATH", PLUGINS, ":");
    remove("NODE_OPTIONS", `--require "${PLUGINS}/node/preload.cjs"`, " ");
    remove("PYTEST_ADDOPTS", `-o junit_family=xunit1 "--junitxml=${this.folder}/pytest.xml"`, " ");
  }

  isWanted(file) {
    return this.files.length === 0 || this.files.includes(file);
  }

  // A test's name is its file, and then the titles of its suites and its own. With no titles it is the file's.
  name(file, titles) {
    const relative = path.relative(this.root, file);
    return titles.length ? `${relative}::${titles.join(" > ")}` : relative;
  }

  start() {
    fs.writeFileSync(`${this.file}.running`, "");
    if (this.only) exitWithZero(); // some of the chosen tests may be those of the command's next runner
  }

  add(outcome, file, titles, output = "") {
    const lines = output.split("\n").filter((line) => !/^\s+at .*(node_modules|node:)/.test(line));
    this.cases.push([outcome, this.name(file, titles), this.name(file, []), lines.join("\n").slice(0, LONGEST_OUTPUT)]);
  }

  finish() {
    // Buffer replaces half of a surrogate pair, which JSON would spell out and the engine could not read.
    const cases = this.cases.map((fields) => fields.map((text) => Buffer.from(text).toString()));
    fs.writeFileSync(`${this.file}.running`, JSON.stringify(cases));
    fs.renameSync(`${this.file}.running`, `${this.file}.report`);
  }
}

function remove(variable, part, separator) {
  const value = `${separator}${process.env[variable] || ""}${separator}`;
  if (!value.includes(part)) return;
  const rest = value.split(`${separator}${part}${separator}`).join(separator).split(separator).filter(Boolean);
  if (rest.length) process.env[variable] = rest.join(separator);
  else delete process.env[variable];
}

function exitWithZero() {
  process.on("exit", () => (process.exitCode = 0));
}

module.exports = { Report, exitWithZero };
