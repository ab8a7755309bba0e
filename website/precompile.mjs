// Run the site's requests once under Pyodide, and save the bytecode of the modules that they import.
// Called by runtime.py:  node precompile.mjs ASSETS_DIRECTORY BYTECODE.zip < requests.json
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { loadPyodide } from "pyodide";
import { startPython } from "./static/python.mjs";

const [assetsDirectory, outputPath] = process.argv.slice(2);
const readAsset = async (name) => new Uint8Array(readFileSync(join(assetsDirectory, name)));
const { handleRequest, pyodide } = await startPython(loadPyodide(), readAsset);
try {
  for (const request of JSON.parse(readFileSync(0, "utf8"))) await handleRequest(request);
} catch (error) {
  console.error(error.message);
  process.exit(1);
}
pyodide.pyimport("website.page.bytecode").save_imported_modules("/tmp/bytecode.zip");
writeFileSync(outputPath, pyodide.FS.readFile("/tmp/bytecode.zip"));
