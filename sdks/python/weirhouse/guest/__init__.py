"""The parts of the SDK that run only in the WebAssembly interpreter. A plugin never imports them."""
