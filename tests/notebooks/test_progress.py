import nbformat
from nbclient import NotebookClient

CELL = """
from cnnviz.progress import progress_bar

with progress_bar("Fits", 3, True) as bar:
    print("working")
    bar.update()
    {last_statement}
"""


def test_saved_notebook_has_no_widget_after_a_bar_finishes_or_is_interrupted(tmp_path):
    endings = ("bar.update(2)", "pass", "raise KeyboardInterrupt")
    cells = [nbformat.v4.new_code_cell(CELL.format(last_statement=end)) for end in endings]
    client = NotebookClient(nbformat.v4.new_notebook(cells=cells), allow_errors=True)
    for cell in client.execute(cwd=tmp_path).cells:
        bar_output, printed = cell.outputs[:2]
        assert (bar_output.data, printed.text) == ({}, "working\n")
