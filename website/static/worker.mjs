// Python runs in a worker, so that the page stays responsive and an infinite loop can be terminated.
import { loadPyodide } from "./python/pyodide.mjs";
import { startPython } from "./python.mjs";

async function readAsset(name) {
  try {
    const response = await fetch(new URL(name, import.meta.url));
    if (!response.ok) throw new Error(`HTTP ${response.status}`);
    return new Uint8Array(await response.arrayBuffer());
  } catch (cause) {
    throw new Error(`The download of ${name} failed (${cause.message}).`, { cause });
  }
}

function reportFatalError(cause) {
  console.error(cause);
  postMessage({ isFatal: true, error: "Python could not be downloaded or started." });
}

// If its WebAssembly fails to load, loadPyodide logs a warning and never settles.
const { instantiateStreaming } = WebAssembly;
WebAssembly.instantiateStreaming = (...parameters) =>
  instantiateStreaming(...parameters).catch(reportFatalError);

self.onunhandledrejection = (event) => {
  event.preventDefault();
  reportFatalError(event.reason);
};

const python = startPython(loadPyodide(), readAsset);
python.catch(reportFatalError);

self.onmessage = async ({ data: { requestId, request } }) => {
  try {
    postMessage({ requestId, response: await (await python).handleRequest(request) });
  } catch (error) {
    console.error(error);
    postMessage({ requestId, error: error.message.trim().split("\n").at(-1) }); // not the traceback
  }
};
