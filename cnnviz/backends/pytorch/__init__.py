"""Any module, on any device, through its own `forward`. It is the other backends' reference."""
