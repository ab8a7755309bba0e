/** An RPC client for a Python worker, which starts at the first request, and again after a failure. */
export class PythonConnection {
  #worker;
  #pendingRequests = new Map();
  #lastRequestId = 0;

  sendRequest(request) {
    if (!this.#worker) {
      this.#worker = new Worker(new URL("worker.mjs", import.meta.url), { type: "module" });
      this.#worker.onerror = () => this.terminate("Python could not be downloaded.");
      this.#worker.onmessage = ({ data: { requestId, response, error, isFatal } }) => {
        if (isFatal) return this.terminate(error);
        const { resolve, reject } = this.#pendingRequests.get(requestId);
        this.#pendingRequests.delete(requestId);
        if (error) reject(new Error(error));
        else resolve(JSON.parse(response));
      };
    }
    return new Promise((resolve, reject) => {
      this.#pendingRequests.set(++this.#lastRequestId, { resolve, reject });
      this.#worker.postMessage({ requestId: this.#lastRequestId, request });
    });
  }

  /** Stop the worker, and reject the pending requests with `reason`. */
  terminate(reason) {
    this.#worker?.terminate();
    this.#worker = null;
    for (const { reject } of this.#pendingRequests.values()) reject(new Error(reason));
    this.#pendingRequests.clear();
  }
}
