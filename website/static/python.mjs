// Start cnnviz under Pyodide. `readAsset` resolves to the bytes of one of the site's files.

export async function startPython(pyodidePromise, readAsset) {
  const [pyodide, sources] = await Promise.all([pyodidePromise, readAsset("python/cnnviz.zip")]);
  const installArchive = (archive) => {
    const extractDir = pyodide.runPython("import site; site.getsitepackages()[0]");
    pyodide.unpackArchive(archive, "zip", { extractDir });
    pyodide.runPython("import importlib; importlib.invalidate_caches()");
  };
  installArchive(sources);
  pyodide.pyimport("website.page.widget_stubs").install_stubs();
  const rpc = pyodide.pyimport("website.page.rpc");
  const missingPackages = new Set(pyodide.pyimport("website").LAZY_PACKAGES);
  for (const directory of ["pickles", "datasets"]) pyodide.FS.mkdirTree(directory);

  async function runRequest({ upload, ...request }) {
    if (upload) pyodide.FS.writeFile("upload", upload);
    const copyAsset = async (name) => pyodide.FS.writeFile(name, await readAsset(name));
    const isMissing = (name) => !pyodide.FS.analyzePath(name).exists;
    await Promise.all((request.files ?? []).filter(isMissing).map(copyAsset));
    try {
      return rpc.handle_request(JSON.stringify(request));
    } catch (error) {
      // A large package, such as NumPy, is fetched when an import of it first fails.
      const name = error.message.match(/No module named '(\w+)'/)?.[1];
      if (!missingPackages.has(name)) throw error;
      installArchive(await readAsset(`python/${name}.zip`));
      missingPackages.delete(name);
      return runRequest(request);
    }
  }
  // Requests run in order, also while one of them waits for a download.
  let queue = Promise.resolve();
  function handleRequest(request) {
    const response = queue.then(() => runRequest(request));
    queue = response.catch(() => {});
    return response;
  }
  return { handleRequest, pyodide };
}
