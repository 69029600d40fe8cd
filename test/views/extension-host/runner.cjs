// VS Code loads this inside its extension host. The test that started VS Code reads the report.
const { join } = require("node:path");
const { Mocha } = require("mocha");

exports.run = () => {
  const reporterOptions = { output: join(process.env.HOME, "suite.json") };
  const mocha = new Mocha({ timeout: 90_000, reporter: "json", reporterOptions });
  mocha.addFile(join(__dirname, "suite.cjs"));
  return new Promise((resolve) => mocha.run(() => resolve()));
};
