"""Tables as people save them: delimited text, JSON and workbooks."""
