// Exercises that are answered and checked in the page.
import { PythonConnection } from "./connection.mjs";

const python = new PythonConnection(); // separate from the widgets', as it may be terminated
const TIMEOUT_SECONDS = 10;
let checkQueue = Promise.resolve(); // one check at a time, so a timeout is blamed on the right one

// With storage disabled or full, an answer lasts only as long as the page.
function readStorage(key) {
  try {
    return localStorage.getItem(key);
  } catch {
    return null;
  }
}

function writeStorage(key, value) {
  try {
    localStorage.setItem(key, value);
  } catch (error) {
    console.warn(error);
  }
}

async function checkCode(request, code) {
  let timer;
  try {
    await python.sendRequest({ ...request, code: "" }); // start-up does not count toward the timeout
    const message = `✗ Stopped after ${TIMEOUT_SECONDS} seconds. Is there an infinite loop?`;
    timer = setTimeout(() => python.terminate(message), TIMEOUT_SECONDS * 1000);
    return await python.sendRequest({ ...request, code });
  } catch (error) {
    python.terminate(error.message);
    if (timer) return { status: "wrong", message: error.message };
    return {
      status: "unavailable",
      message: `Not checked. ${error.message} Press Check to retry.`,
    };
  } finally {
    clearTimeout(timer);
  }
}

function initializeExercise(form) {
  const selectors = ["textarea", ".primary", "[name=undo]", ".feedback", ".stdout"];
  const [editor, checkButton, undoButton, feedback, stdout] = selectors.map((selector) =>
    form.querySelector(selector),
  );
  const request = JSON.parse(form.dataset.request);
  const [codeKey, stateKey] = [`cnnviz ${form.id}`, `cnnviz ${form.id} state`];
  // `result` is valid only for the code and the request (so the trials) that produced it.
  let state = { result: null, discardedAnswers: [] };
  let isChecking = false;

  function render() {
    const { code, request: checkedRequest } = state.result ?? {};
    const isCurrent = code === editor.value && checkedRequest === form.dataset.request;
    const checking = { status: "checking", message: "Checking…" };
    const result = isChecking ? checking : isCurrent ? state.result : {};
    feedback.dataset.status = result.status ?? "";
    feedback.textContent = result.message ?? "";
    stdout.textContent = result.stdout ?? "";
    undoButton.hidden = !state.discardedAnswers.length;
    editor.rows = editor.value.split("\n").length;
  }
  function load() {
    editor.value = readStorage(codeKey) ?? editor.value;
    state = JSON.parse(readStorage(stateKey)) ?? state;
    render();
  }
  function save() {
    writeStorage(codeKey, editor.value);
    writeStorage(stateKey, JSON.stringify(state));
    render();
  }
  const getOwnAnswers = () => (editor.value === editor.defaultValue ? [] : [editor.value]);

  form.onreset = (event) => {
    event.preventDefault();
    state.discardedAnswers.push(...getOwnAnswers());
    editor.value = editor.defaultValue;
    save();
  };
  // What was typed since "Start again" goes to the back of the list, so no answer is ever lost.
  undoButton.onclick = () => {
    state.discardedAnswers.unshift(...getOwnAnswers());
    editor.value = state.discardedAnswers.pop();
    editor.focus();
    save();
  };
  form.onsubmit = async (event) => {
    event.preventDefault();
    if (isChecking) return;
    const code = editor.value;
    isChecking = true;
    render();
    const result = await (checkQueue = checkQueue.then(() => checkCode(request, code)));
    state.result = { ...result, code, request: form.dataset.request };
    isChecking = false;
    save();
  };
  editor.onkeydown = (event) => {
    if (event.key !== "Enter" || event.isComposing) return;
    event.preventDefault();
    if (event.shiftKey || event.ctrlKey || event.metaKey) return checkButton.click();
    const line = editor.value.slice(0, editor.selectionStart).split("\n").at(-1);
    const indent = line.match(/^ */)[0] + (line.trimEnd().endsWith(":") ? "    " : "");
    document.execCommand("insertText", false, `\n${indent}`); // keeps the editor's undo history
  };
  editor.oninput = save;
  const preload = () => python.sendRequest({ ...request, code: "" }).catch(console.error);
  editor.addEventListener("focus", preload, { once: true });
  addEventListener("storage", ({ key }) => [codeKey, stateKey].includes(key) && load()); // other tabs
  checkButton.disabled = editor.readOnly = false;
  load();
}

for (const form of document.querySelectorAll("form.exercise")) initializeExercise(form);
