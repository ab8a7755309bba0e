"""The upload button, in a JupyterLab with its default limit of 10 MB on a message."""

import pytest

from cnnviz import CnnvizError, load_corpus
from cnnviz.widgets.upload import MAX_UPLOAD_BYTES, Upload


def send(upload, event, *chunks, **fields):
    upload.handle_message({"event": event, **fields}, list(chunks))


def test_an_oversized_or_incomplete_file_is_an_error_until_it_is_cleared():
    upload, table = Upload(), b"text,label\nso good,x\nso bad,y\n"
    send(upload, "interrupt")
    assert upload.file is None
    send(upload, "select", request_id=1, name="huge.csv", size=MAX_UPLOAD_BYTES + 1)
    with pytest.raises(CnnvizError, match="over 200 MB"):
        _ = upload.file
    send(upload, "select", request_id=2, name="a.csv", size=len(table))
    send(upload, "chunk", table[:9], request_id=2)
    send(upload, "chunk", b"a late chunk", request_id=1)
    with pytest.raises(CnnvizError, match="still arriving"):
        _ = upload.file
    send(upload, "interrupt")
    with pytest.raises(CnnvizError, match="interrupted at 30%"):
        _ = upload.file
    send(upload, "chunk", table[9:], request_id=2)
    send(upload, "interrupt")
    corpus = load_corpus(upload.file)
    assert (corpus.name, corpus.texts) == ("a.csv", ["so good", "so bad"])
    send(upload, "clear")
    send(upload, "chunk", b"a late chunk", request_id=2)
    assert upload.file is None and not upload.content


def test_a_large_file_is_uploaded_in_full_and_survives_run_all(lab, tmp_path):
    rows = "".join(f"{'some words ' * 99}{row},{row % 2}\n" for row in range(11_000))
    (tmp_path / "large.csv").write_text(f"text,label\n{rows}")
    load_cell = "file = viz.upload().file; print(file and repr(viz.load_corpus(file)))"
    lab.run("import cnnviz as viz", "viz.upload()", load_cell)
    lab.outputs.locator("input[type=file]").set_input_files(tmp_path / "large.csv")
    lab.outputs.get_by_text("large.csv has arrived").wait_for()
    lab.run_all()
    assert "Corpus('large.csv', 11,000 rows, 2 classes)" in lab.outputs.last.inner_text()


def test_a_reload_interrupts_an_upload_which_can_then_be_cleared(lab, tmp_path):
    (tmp_path / "a.csv").write_text("text,label\nso good,x\n")
    lab.run("import cnnviz as viz", "viz.upload()")
    lab.page.evaluate("() => { Blob.prototype.arrayBuffer = () => new Promise(() => {}) }")
    lab.outputs.locator("input[type=file]").set_input_files(tmp_path / "a.csv")
    lab.outputs.get_by_text("a.csv is still arriving").wait_for()
    lab.command("docmanager:save")
    lab.page.goto(f"{lab.url}lab/tree/{lab.name}?token={lab.token}")
    lab.outputs.get_by_text("a.csv was interrupted at 0%").wait_for()
    lab.outputs.get_by_role("button", name="Clear").click()
    lab.outputs.get_by_text("No file yet.").wait_for()
