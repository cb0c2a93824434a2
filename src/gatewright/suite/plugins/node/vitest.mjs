// This reporter records Vitest's results.
const report = globalThis[Symbol.for("gatewright.report")];
const OUTCOMES = { pass: "passed", fail: "failed" };

export default class Reporter {
  onInit(vitest) {
    this.vitest = vitest;
    report.start();
  }

  // Vitest 2 calls only this, Vitest 4 only the next, and Vitest 3 both.
  onFinished() {
    this.onTestRunEnd();
  }

  onTestRunEnd() {
    if (this.hasEnded) return;
    this.hasEnded = true;
    for (const file of this.vitest.state.getFiles()) record(file, file.filepath, []);
    report.finish();
  }
}

function record(task, file, titles) {
  const errors = task.result?.errors ?? [];
  const output = errors.map((error) => [error.stack || error.message, error.diff].join("\n")).join("\n");
  if (!task.tasks) return report.add(OUTCOMES[task.result?.state] ?? "skipped", file, titles, output);
  if (errors.length) report.add("broken", file, titles, output);
  for (const inner of task.tasks) record(inner, file, [...titles, inner.name]);
}
