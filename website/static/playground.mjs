// The playground's controls. Python trains and draws (website/page/playground/).
import { PythonConnection } from "./connection.mjs";
import { downloadBlob } from "./files.mjs";
import { patchHtml } from "./panel.js";
import { bindUrl } from "./url.mjs";

const MIN_FRAME_MILLISECONDS = 70;
const TRAINED_VIEWS = ["filters", "sentence"]; // which change with the weights
const MODEL_VIEWS = [...TRAINED_VIEWS, "shapes"];
const [python, viewer] = [new PythonConnection(), new PythonConnection()];
const getElement = (id) => document.getElementById(id);
const [form, datasetSelect, sentenceInput] = ["settings", "dataset", "sentence-input"].map(
  getElement,
);
const callPython = (method, parameters) =>
  python.sendRequest({ method: `playground.session:${method}`, ...parameters });
const callViewer = (method, parameters) =>
  viewer.sendRequest({ method: `playground.views:${method}`, ...parameters });

// Controls only change this state and queue tasks. runLoop() sends one request at a time.
const tasks = [];
const staleViews = new Set();
const visibleViews = new Set();
let source = null; // what is loaded: { name } of a built-in data set, or { name, file }
let lastFile = null; // the last table that the visitor gave, even if it was refused
let modelFile = null; // a model that is shown in place of the training run
let exampleSentence = "";
let remark = "";
let actionCount = 0; // a picture that was requested before the last action is out of date
let width = getElement("curves").clientWidth; // reading it in each frame would force a layout
let [isPlaying, isFinished, isLoopRunning, hasFailed] = [false, false, false, false];

function readSettings() {
  const values = new FormData(form);
  return { ...Object.fromEntries(values), k: values.getAll("k").join(",") };
}

function setStatus(state, message) {
  getElement("status-line").dataset.state = state;
  if (getElement("status").textContent !== message) getElement("status").textContent = message;
  getElement("retry").hidden = !hasFailed;
}

function showState() {
  getElement("play").textContent = isPlaying ? "Pause" : "Play";
  getElement("save").disabled = !source || hasFailed;
  for (const output of form.querySelectorAll("output"))
    output.value = output.previousElementSibling.value;
  if (hasFailed || getElement("status-line").dataset.state === "loading") return;
  const isUntrained = Number(getElement("epoch").textContent) === 0 && !remark;
  let message = isPlaying ? "Training." : isFinished ? "Finished." : "Paused.";
  if (isUntrained && !isPlaying) message = "The weights are random. Press Play to train them.";
  if (modelFile) message = `This is the model in ${modelFile.name}. Play trains a new one.`;
  setStatus("live", `${message} ${remark}`.trim());
}

function invalidate(views = ["curves", ...MODEL_VIEWS]) {
  for (const view of views) staleViews.add(view);
}

function schedule(task) {
  actionCount++;
  if (task) tasks.push(task);
  showState();
  runLoop();
}

async function runLoop() {
  if (isLoopRunning || hasFailed) return;
  isLoopRunning = true;
  try {
    while (!hasFailed && (tasks.length || (source && (isPlaying || staleViews.size)))) {
      if (tasks.length) {
        await tasks[0]();
        tasks.shift(); // only now, so that Retry repeats a task that failed
      } else if (isPlaying) {
        const interval = new Promise((resolve) => setTimeout(resolve, MIN_FRAME_MILLISECONDS));
        await renderFrame("frame", staleViews.has("shapes") ? ["curves", "shapes"] : ["curves"]);
        await interval;
      } else await renderFrame("");
      showState();
    }
  } catch (error) {
    showFailure(error);
  }
  isLoopRunning = false;
}

function showFailure({ message }) {
  python.terminate(message);
  viewer.terminate(message);
  [hasFailed, isPlaying] = [true, false];
  document.body.classList.add("stale");
  setStatus("failed", `The playground is not running. ${message}`);
  showState();
}

function showViews(htmlByView) {
  for (const [view, html] of Object.entries(htmlByView)) patchHtml(getElement(view), html);
}

// In play, the second worker draws the latest weights. Views off the screen are redrawn less often.
let [latestSnapshot, isViewerBusy, snapshotCount] = [null, false, 0];
async function renderSnapshots() {
  if (isViewerBusy) return;
  isViewerBusy = true;
  try {
    while (latestSnapshot) {
      const [snapshot, requestActionCount] = [latestSnapshot, actionCount];
      const includesHidden = snapshotCount++ % 10 === 0;
      const views = TRAINED_VIEWS.filter((view) => includesHidden || visibleViews.has(view));
      latestSnapshot = null;
      const html = await callViewer("render_snapshot", { snapshot, views, width });
      if (isPlaying && requestActionCount === actionCount) showViews(html);
    }
  } catch (error) {
    showFailure(error);
  }
  isViewerBusy = false;
}

async function renderFrame(training, views) {
  if (training) invalidate(["curves", ...TRAINED_VIEWS]);
  views ??= [...staleViews];
  const requestActionCount = actionCount;
  for (const view of views) staleViews.delete(view);
  if (training === "frame") staleViews.add("curves"); // its last point may lack a validation score
  const sentence = sentenceInput.value;
  const parameters = { training, views, sentence, width, is_playing: isPlaying };
  const frame = await callPython("render_frame", parameters);
  if (frame.error || frame.isFinished) [isPlaying, isFinished] = [false, true];
  if (frame.error) {
    remark = frame.error;
    staleViews.clear();
    return document.body.classList.add("stale");
  }
  // In play, the next frame is requested first, so that Python does not wait for the page.
  if (isPlaying) setTimeout(() => isPlaying && showViews(frame.html));
  else showViews(frame.html);
  latestSnapshot = requestActionCount === actionCount && frame.snapshot;
  renderSnapshots();
  for (const id of ["epoch", "training-accuracy", "validation-accuracy"])
    getElement(id).textContent = frame[id] ?? "–";
  remark = frame.remark ?? "";
  if (!staleViews.size || isPlaying) document.body.classList.remove("stale");
}

function markRunStarted() {
  [modelFile, isFinished, remark] = [null, false, ""];
  invalidate();
}

async function resetRun() {
  if (!source) return;
  const { error } = await callPython("reset_run", { settings: readSettings() });
  getElement("data-error").textContent = error ?? "";
  if (!error) markRunStarted();
}

function scheduleReset() {
  document.body.classList.add("stale");
  schedule(tasks.length > 1 && tasks.at(-1) === resetRun ? null : resetRun);
}

async function requestSource({ name, file, options }) {
  const settings = readSettings();
  if (!file) {
    const files = JSON.parse(datasetSelect.querySelector(`[value="${name}"]`).dataset.files);
    return callPython("load_dataset", { settings, files });
  }
  const limit = Number(form.dataset.maxFileBytes);
  if (file.size > limit) {
    const sizes = `${(file.size / 1e6).toFixed(1)} MB, and the limit here is ${limit / 1e6} MB`;
    return { error: `${name} has ${sizes}. Use a sample, or install cnnviz.` };
  }
  const upload = await file.bytes().catch(() => null);
  if (!upload) return { error: `${name} cannot be read. Choose it again, as a single file.` };
  // Not a failure of the page: Retry would only repeat it.
  const describeError = ({ message }) => ({ error: `${name} was not read. ${message}` });
  return callPython("open_upload", { name, settings, options, upload }).catch(describeError);
}

/** Load a data set, a table or a model. If it is refused, the current one stays. */
async function loadSource(newSource) {
  setStatus("loading", source ? `Reading ${newSource.name}…` : "Starting Python in your browser…");
  const result = await requestSource(newSource);
  setStatus("live", "");
  getElement("data-error").textContent = result.error ?? "";
  if (result.error) {
    if (/\w=/.test(result.error)) getElement("table-details").open = true;
    getElement("data-error").scrollIntoView({ block: "nearest" });
  } else if (result.isModel) {
    [modelFile, isPlaying] = [newSource.file, false];
    invalidate();
  } else {
    source = newSource;
    getElement("data-summary").innerHTML = result.summary;
    if (sentenceInput.value === exampleSentence) sentenceInput.value = result.sentence;
    exampleSentence = result.sentence;
    markRunStarted();
    callViewer("start_viewer").catch(() => {}); // a failure is reported when it is needed
  }
  if (newSource.file && !result.isModel) lastFile = newSource.file;
  const customOption = datasetSelect.querySelector("[value=custom]");
  Object.assign(customOption, { hidden: !source?.file, text: source?.file?.name ?? "" });
  datasetSelect.value = source?.file ? "custom" : (source?.name ?? datasetSelect.value);
  updateUrl();
}

function openFile(file) {
  if (!file) return;
  // Options that were given for one table would misread another.
  if (file.name !== lastFile?.name) getElement("table-options").reset();
  const options = Object.fromEntries(new FormData(getElement("table-options")));
  schedule(() => loadSource({ name: file.name, file, options }));
}

async function saveModel() {
  const { base64, error } = await callPython("save_model");
  if (error) return void (getElement("data-error").textContent = error);
  const { D, F, k } = readSettings();
  const stem = `${source.name.replace(/\.[^.]*$/, "")}-D${D}-F${F}-k${k.replaceAll(",", "")}`;
  downloadBlob(new Blob([Uint8Array.fromBase64(base64)]), modelFile?.name ?? `${stem}.safetensors`);
}

const restartIfEnded = () => (modelFile || isFinished) && resetRun();
getElement("play").onclick = () => {
  isPlaying = !isPlaying;
  invalidate(["sentence"]); // which has a hover layer only while paused
  schedule(isPlaying && restartIfEnded);
};
getElement("step").onclick = () => {
  isPlaying = false;
  schedule(restartIfEnded);
  schedule(() => source && renderFrame("step"));
};
getElement("reset").onclick = () => {
  isPlaying = false;
  scheduleReset();
};
getElement("save").onclick = () => schedule(saveModel);
getElement("retry").onclick = () => {
  const sources = [source, modelFile && { name: modelFile.name, file: modelFile, options: {} }];
  tasks.unshift(...sources.filter(Boolean).map((entry) => () => loadSource(entry)));
  hasFailed = false;
  schedule();
};
form.oninput = ({ target }) => {
  if (!readSettings().k) return void (target.checked = true); // a network needs one region size
  updateUrl();
  scheduleReset();
};
const renderSentence = () => source && renderFrame("", ["sentence"]); // before any more training
sentenceInput.oninput = () => {
  invalidate(["sentence", "shapes"]);
  schedule(tasks.length > 1 && tasks.at(-1) === renderSentence ? null : renderSentence);
};
datasetSelect.onchange = () => {
  const name = datasetSelect.value;
  if (name !== "custom") schedule(() => loadSource({ name }));
};
getElement("file").onchange = ({ target }) => {
  openFile(target.files[0]);
  target.value = ""; // so that an edited file can be chosen again
};
getElement("use-rows").onclick = () =>
  openFile(new File([getElement("rows").value], "pasted-rows"));
getElement("table-options").onsubmit = (event) => {
  event.preventDefault();
  openFile(lastFile);
};
for (const type of ["dragover", "dragleave", "drop"])
  addEventListener(type, (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    document.body.classList.toggle("dragging", type === "dragover");
    if (type === "drop") openFile(event.dataTransfer.files[0]);
  });

const visibilityObserver = new IntersectionObserver((entries) => {
  for (const { target, isIntersecting } of entries)
    visibleViews[isIntersecting ? "add" : "delete"](target.id);
});
for (const view of MODEL_VIEWS) visibilityObserver.observe(getElement(view));
new ResizeObserver(([{ contentRect }]) => {
  if (width !== Math.round(contentRect.width)) invalidate();
  width = Math.round(contentRect.width);
  schedule();
}).observe(getElement("curves"));

// The URL holds the settings and a built-in data set's name, but nothing of the visitor's data.
const defaultSettings = readSettings();
const defaultDataset = datasetSelect.options[0].value;

function getUrlSettings() {
  const entries = Object.entries(readSettings());
  const overrides = entries.filter(([key, value]) => value !== defaultSettings[key]);
  const isNamed = !["custom", defaultDataset].includes(datasetSelect.value);
  return isNamed ? [["data", datasetSelect.value], ...overrides] : overrides;
}

function applyUrlSettings(entries) {
  const settings = Object.fromEntries(entries);
  form.reset();
  for (const control of form.querySelectorAll("select, [type=range]")) {
    control.value = settings[control.name] ?? control.value; // a slider clamps it
    if (control.value !== settings[control.name]) control.value = defaultSettings[control.name];
  }
  const [sizes, checkboxes] = [settings.k?.split(",") ?? [], [...form.elements.k]];
  if (checkboxes.some(({ value }) => sizes.includes(value)))
    for (const checkbox of checkboxes) checkbox.checked = sizes.includes(checkbox.value);
  const names = [...datasetSelect.options].slice(0, -1).map(({ value }) => value);
  const name = names.includes(settings.data) ? settings.data : defaultDataset;
  if (source?.file && !settings.data) return scheduleReset();
  datasetSelect.value = name;
  schedule(() => loadSource({ name }));
}

const updateUrl = bindUrl(getUrlSettings, applyUrlSettings);
// Nothing is stored, so leaving would lose the visitor's rows and the model trained on them.
addEventListener("beforeunload", (event) => getElement("rows").value && event.preventDefault());
if (!source && !tasks.length) applyUrlSettings([]); // the URL has only an anchor
