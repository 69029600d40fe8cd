/** Runs the test files in that many processes, and resolves to the counts of the results. */
export async function runSuites(files, jobs) {
  const { default: Mocha } = await import("mocha");
  const mocha = new Mocha({ timeout: 180_000, slow: 30_000, parallel: true, jobs, forbidOnly: true });
  mocha.files = files;

  return new Promise((resolve) => {
    const runner = mocha.run((failed) => {
      const { passes, pending } = runner.stats;
      // A run that found no test must not pass.
      resolve({ passed: passes, failed: failed || Number(passes + pending === 0), skipped: pending });
    });
  });
}

/** Prints the last line of a test run, and sets the exit status. */
export function summarize(results) {
  const total = (name) => results.reduce((sum, result) => sum + (result[name] ?? 0), 0);
  const [passed, failed, skipped] = ["passed", "failed", "skipped"].map(total);
  console.log(`${passed} passed, ${failed} failed${skipped > 0 ? `, ${skipped} skipped` : ""}`);
  process.exitCode = failed > 0 ? 1 : 0;
}
