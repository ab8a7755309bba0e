// Start each widget when it first scrolls into view, and keep its settings in the URL.
import { PythonConnection } from "./connection.mjs";
import { convertToPng, downloadBlob } from "./files.mjs";
import { mount } from "./panel.js";
import { bindUrl, buildUrl } from "./url.mjs";

const python = new PythonConnection();

// After a slider's step, Python prefetches the adjacent values (website/page/prefetch.py).
let prefetchCache = new Map(); // replaced by each request, so that a late result is discarded
async function prefetchSteps(panelId, cache) {
  while (cache === prefetchCache) {
    const step = await python.sendRequest({ method: "panels:prefetch_next" });
    if (!step) return;
    const [control, value, state] = step;
    cache.set(`${panelId} ${control} ${value}`, state);
  }
}

/** `data-state` is "static", "loading", "live" or "failed". */
class Widget {
  overrides = {}; // the settings that differ from the lesson's
  #figure;
  #panelId;
  #initial;
  #renderView;
  #openRequest;
  #latestUpdate;
  #updateCount = 0;
  #failedAction;
  #width;

  constructor(figure, panelId) {
    this.#figure = figure;
    this.#panelId = panelId;
    this.#initial = JSON.parse(figure.querySelector("script").text);
    const [root, caption] = [".panel", "figcaption"].map((name) => figure.querySelector(name));
    root.replaceChildren();
    // The controls work at once: their actions wait for Python.
    this.#renderView = mount(root, (action) => this.#update({ action }));
    const { view, narrow_view, min_width } = this.#initial;
    this.#width = root.clientWidth;
    this.#renderView(this.#width < min_width ? narrow_view : view);
    root.querySelector(".cnnviz-markup").after(caption);
    caption.querySelector(".tools").hidden = false;
    caption.querySelector("[name=link]").hidden = !navigator.clipboard;
    caption.onclick = ({ target }) => this.#handleClick(target);
    this.#setState("static", "");
    new IntersectionObserver(([entry]) => {
      if (entry.isIntersecting && !this.#latestUpdate) this.#update({});
    }).observe(figure);
    new ResizeObserver(() => {
      if (this.#width === root.clientWidth) return;
      this.#width = root.clientWidth;
      if (this.#openRequest) this.#update({});
    }).observe(root);
  }

  applyOverrides(overrides) {
    if (!Object.keys({ ...this.overrides, ...overrides }).length) return;
    this.overrides = overrides;
    this.#update({ settings: { ...this.#initial.settings, ...overrides } });
  }

  #setState(state, message) {
    this.#figure.dataset.state = state;
    this.#figure.querySelector(".status").textContent = message;
    this.#figure.querySelector("[name=retry]").hidden = state !== "failed";
    for (const button of this.#figure.querySelectorAll("[name=svg], [name=png]"))
      button.disabled = state === "failed";
  }

  #sendRequest(method, parameters) {
    return python.sendRequest({
      method: `panels:${method}`,
      panel_id: this.#panelId,
      ...parameters,
    });
  }

  #update(change) {
    const isLive = this.#figure.dataset.state === "live";
    if (change.settings || (change.action && !isLive)) this.#figure.classList.add("stale");
    this.#latestUpdate = this.#applyChange(change).catch((error) => {
      this.#failedAction ??= change.action;
      if (change.action) this.#figure.classList.add("stale");
      this.#fail(error);
    });
  }

  #fail(error) {
    console.error(error);
    this.#openRequest = null;
    this.#setState("failed", `The controls are not running. ${error.message}`);
  }

  async #applyChange({ action, settings }) {
    const prefetched = prefetchCache.get(`${this.#panelId} ${action?.control} ${action?.value}`);
    const cache = (prefetchCache = new Map());
    const updateNumber = ++this.#updateCount;
    if (!this.#openRequest) {
      this.#setState("loading", "Starting Python in your browser…");
      this.#openRequest = this.#sendRequest("open_panel", this.#initial.constructor_call);
      // After a failure, the new panel must first return to the settings in the URL.
      if (Object.keys(this.overrides).length)
        settings ??= { ...this.#initial.settings, ...this.overrides };
    }
    await this.#openRequest;
    const response = this.#sendRequest("update_panel", { action, settings, width: this.#width });
    if (prefetched) prefetched.view.request_id = action.request_id;
    const state = prefetched ?? (await response);
    if (this.#figure.dataset.state !== "live") this.#setState("live", "Live");
    if (updateNumber === this.#updateCount) this.#figure.classList.remove("stale");
    this.#renderView(state.view);
    const defaults = this.#initial.settings;
    const entries = Object.entries(state.settings);
    this.overrides = Object.fromEntries(entries.filter(([key, value]) => defaults[key] !== value));
    if (!action) return;
    await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
    updateUrl();
    await response;
    await prefetchSteps(this.#panelId, cache);
  }

  /** Wait until every action so far is applied, and return whether the widget is live. */
  async #waitUntilIdle() {
    if (!this.#latestUpdate) this.#update({});
    for (let update; update !== this.#latestUpdate;) await (update = this.#latestUpdate);
    return this.#figure.dataset.state === "live";
  }

  async #handleClick(button) {
    if (button.name === "code") button.ariaExpanded = button.ariaExpanded === "false";
    if (button.name === "link") await this.#copyLink(button);
    if (button.name === "svg" || button.name === "png") await this.#savePicture(button.name);
    if (button.name === "retry") {
      const action = this.#failedAction;
      this.#failedAction = undefined;
      this.#update({ action });
    }
  }

  async #copyLink(button) {
    if (this.#figure.dataset.state !== "failed") await this.#waitUntilIdle();
    const copying = navigator.clipboard.writeText(buildUrl(getSettings(), this.#figure.id));
    button.textContent = await copying.then(() => "Link copied").catch(() => "Not copied");
    setTimeout(() => (button.textContent = "Copy link"), 2000);
  }

  async #savePicture(format) {
    if (!(await this.#waitUntilIdle())) return;
    prefetchCache = new Map();
    try {
      const { svg, name } = await this.#sendRequest("export_picture");
      const blob = new Blob([svg], { type: "image/svg+xml" });
      downloadBlob(format === "png" ? await convertToPng(blob) : blob, `${name}.${format}`);
    } catch (error) {
      this.#fail(error);
    }
  }
}

// The keys of a page's second widget start with "2.", and so on.
function getSettings() {
  return widgets.flatMap(({ overrides }, index) =>
    Object.entries(overrides).map(([key, value]) => [index ? `${index + 1}.${key}` : key, value]),
  );
}

function applySettings(settings) {
  const overrides = widgets.map(() => ({}));
  for (const [key, value] of settings) {
    const [, widgetNumber = 1, name] = key.match(/^(?:(\d+)\.)?(.*)$/s);
    if (overrides[widgetNumber - 1]) overrides[widgetNumber - 1][name] = value;
  }
  for (const [index, widget] of widgets.entries()) widget.applyOverrides(overrides[index]);
  figures[overrides.findIndex((entries) => Object.keys(entries).length)]?.scrollIntoView();
}

const figures = [...document.querySelectorAll(".widget")];
for (const [index, figure] of figures.entries()) figure.id = `picture-${index + 1}`;
const widgets = figures.map((figure, index) => new Widget(figure, index));
const updateUrl = bindUrl(getSettings, applySettings);
