// Native controls for a Panel (panel.py), in a notebook and on the site. Python decides and draws
// everything: this file shows what it describes, and tells it what the user does.

const HOVER_DELAY_MILLISECONDS = 500;

function createElement(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

// Assigning even an equal value would move the caret, or make the browser lay the page out again.
function setProperties(element, properties) {
  for (const [name, value] of Object.entries(properties))
    if (String(element[name]) !== String(value)) element[name] = value;
}

// Update `current` in place to equal `next`, so that unchanged nodes need no new layout.
function patchChildren(current, next) {
  const [oldNodes, newNodes] = [[...current.childNodes], [...next.childNodes]];
  for (const extra of oldNodes.slice(newNodes.length)) extra.remove();
  newNodes.forEach((node, index) => {
    const oldNode = oldNodes[index];
    if (!oldNode) current.append(node);
    else if (oldNode.isEqualNode(node)) return;
    else if (!node.children?.length || oldNode.nodeName !== node.nodeName) oldNode.replaceWith(node);
    else {
      for (const name of oldNode.getAttributeNames())
        if (!node.hasAttribute(name)) oldNode.removeAttribute(name);
      for (const { name, value } of node.attributes)
        if (oldNode.getAttribute(name) !== value) oldNode.setAttribute(name, value);
      patchChildren(oldNode, node);
    }
  });
}

/** Like assigning `innerHTML`, but a picture's <style> stays, so the page is not styled anew. */
export function patchHtml(element, innerHTML) {
  patchChildren(element, createElement("div", { innerHTML }));
}

function createNumberBox(act) {
  const box = createElement("input", { type: "number", step: 1, required: true });
  let last, entered;
  box.onchange = () => (box.validity.valid ? act(Number((entered = box.value))) : (box.value = last));
  const update = ({ label, value }, idle) => {
    box.setAttribute("aria-label", `${label}, as a number`);
    // The answer to another control must not wipe out a number that is half typed.
    const typing = box.matches(":focus") && ![String(last), entered].includes(box.value);
    if (!idle || typing) return;
    setProperties(box, { value: (last = value) });
    entered = undefined;
  };
  return [box, update];
}

function addLabel(input, update) {
  const name = createElement("span");
  const updateBoth = (control, idle) => {
    setProperties(name, { textContent: control.label });
    update(control, idle);
  };
  return [createElement("label", {}, name, input), updateBoth];
}

// For each kind of control: its element, and a function that brings it up to date.
const CONTROL_FACTORIES = {
  range(act) {
    const input = createElement("input", { type: "range", oninput: () => act(input.valueAsNumber) });
    const [box, updateBox] = createNumberBox(act);
    const [label, update] = addLabel(input, (control, idle) => {
      const { min, max, value, color, readout } = control;
      input.style.setProperty("--axis", color);
      setProperties(input, idle ? { min, max, value } : { min, max });
      if (readout) updateBox(control, idle);
      else box.remove();
    });
    return [createElement("div", {}, label, box), update];
  },
  number: createNumberBox,
  text(act) {
    const input = createElement("input", { type: "text", autocomplete: "off", spellcheck: false });
    input.setAttribute("autocapitalize", "off");
    input.oninput = () => act(input.value);
    return addLabel(input, ({ value, placeholder, enter }, idle) => {
      setProperties(input, idle ? { value, placeholder } : {});
      input.onkeydown = (event) => void (enter && event.key === "Enter" && act(null, enter));
    });
  },
  select(act) {
    const select = createElement("select", { onchange: () => act(select.value) });
    return addLabel(select, ({ label, options, value }, idle) => {
      select.setAttribute("aria-label", label);
      if (String([...select.options].map(({ text, value }) => [text, value])) !== String(options))
        select.replaceChildren(...options.map((option) => new Option(...option)));
      if (idle) setProperties(select, { value });
    });
  },
  button(act) {
    const button = createElement("button", { type: "button", onclick: () => act(null) });
    const update = ({ label, name, disabled }) =>
      setProperties(button, { textContent: label, title: name, ariaLabel: name || label, disabled });
    return [button, update];
  },
  markup(act) {
    const content = createElement("div");
    let last, timer;
    const update = ({ value, minWidth = 0, lacksHover = false }, idle) => {
      if (value !== last) patchHtml(content, (last = value));
      content.style.minWidth = `${minWidth}px`;
      content.toggleAttribute("data-lacks-hover", lacksHover);
      // Ask for the picture's hover layer after a pause, or as soon as it is pointed at.
      const cancelRequest = () => {
        clearTimeout(timer);
        content.onpointermove = null;
      };
      cancelRequest();
      if (!lacksHover || !idle) return;
      content.onpointermove = () => {
        cancelRequest();
        act(null);
      };
      timer = setTimeout(content.onpointermove, HOVER_DELAY_MILLISECONDS);
    };
    return [createElement("div", {}, content), update];
  },
};

/** Show a panel in `root`. `send` takes an action to Python; give each answer to the result. */
export function mount(root, send) {
  root.classList.add("cnnviz-panel");
  let parts = new Map();
  let pending; // one action is in flight at a time, so a fast drag skips values
  const queue = [];

  function act(control, value) {
    if (value !== null && queue.at(-1)?.control === control) queue.pop();
    queue.push({ control, value, request_id: String(Math.random()) });
    if (!pending) send((pending = queue.shift()));
  }

  function renderControls(parent, controls, idle, previousParts) {
    const elements = controls.map((control) => {
      const create = CONTROL_FACTORIES[control.kind] ?? (() => [createElement("div")]);
      const part = previousParts.get(control.id) ?? create((value, id = control.id) => act(id, value));
      const [element, update] = part;
      parts.set(control.id, part);
      setProperties(element, { className: `cnnviz-${control.kind}`, hidden: control.hidden });
      if (control.children) renderControls(element, control.children, idle, previousParts);
      else update(control, idle);
      return element;
    });
    // An element that stays is never moved, so it keeps the focus.
    const getRendered = () => [...parent.children].filter((child) => child.className.startsWith("cnnviz-"));
    for (const child of getRendered()) if (!elements.includes(child)) child.remove();
    elements.forEach((element, index) => {
      if (element.parentNode !== parent) parent.insertBefore(element, getRendered()[index] ?? null);
    });
  }

  return function show({ children, request_id }) {
    const answered = Boolean(pending) && request_id === pending.request_id;
    if (answered && (pending = queue.shift())) send(pending);
    const previousParts = parts;
    parts = new Map();
    // While actions are pending, the values in the page are newer than Python's.
    renderControls(root, children, !pending, previousParts);
  };
}

export default {
  render({ model, el }) {
    const show = mount(el, (action) => model.send(action));
    model.on("change:shown", () => show(model.get("shown")));
    show(model.get("shown"));

    // Keep JupyterLab from handling the arrow keys. It still gets Escape, Shift+Enter and the like.
    el.addEventListener("keydown", (event) => {
      if (!(event.ctrlKey || event.metaKey || event.shiftKey || event.key === "Escape"))
        event.stopPropagation();
    });
    const kernel = model.widget_manager?.kernel;
    const markDisconnected = () => el.classList.add("cnnviz-gone"); // see _FALLBACK_HTML in panel.py
    kernel?.statusChanged?.connect?.((_, status) => /restarting|dead/.test(status) && markDisconnected());
    kernel?.disposed?.connect?.(markDisconnected);
  },
};
