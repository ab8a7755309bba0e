"""The part of the site that runs in the visitor's browser, under Pyodide."""
