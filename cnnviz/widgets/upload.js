// Sends the selected file to upload.py, one requested chunk at a time.
export default () => {
  let file, requestId; // shared by every view, so that rerunning the cell does not stop an upload
  return {
    initialize({ model }) {
      model.on("msg:custom", async ({ request_id, start, stop }) => {
        if (request_id !== requestId) return;
        try {
          const chunk = await file.slice(start, stop).arrayBuffer();
          model.send({ event: "chunk", request_id }, undefined, [chunk]);
        } catch {
          model.send({ event: "interrupt", request_id }); // the file was changed or deleted
        }
      });
      model.send({ event: "interrupt" }); // a reloaded page no longer has the file
    },
    render({ model, el }) {
      el.classList.add("cnnviz-panel");
      el.innerHTML = `<div class="cnnviz-group"><input type="file" aria-label="Upload a table" hidden>
        <button>Upload a table</button><button>Clear</button><span role="status"></span></div>`;
      const [input, uploadButton, clearButton, status] = el.firstChild.children;
      const renderStatus = () => (status.textContent = model.get("status"));
      uploadButton.onclick = () => input.click();
      clearButton.onclick = () => model.send({ event: "clear" });
      input.onchange = () => {
        if (!input.files.length) return;
        [file, requestId] = [input.files[0], Math.random()];
        input.value = ""; // so that the same file can be selected again after an edit
        model.send({ event: "select", request_id: requestId, name: file.name, size: file.size });
      };
      model.on("change:status", renderStatus);
      renderStatus();
      const kernel = model.widget_manager?.kernel;
      const markDisconnected = () => el.classList.add("cnnviz-gone"); // see panel.py
      kernel?.disposed?.connect?.(markDisconnected);
      kernel?.statusChanged?.connect?.(
        (_, state) => /restarting|dead/.test(state) && markDisconnected(),
      );
    },
  };
};
