"""Files and notebooks: bytes in, bytes out, atomic writes."""
