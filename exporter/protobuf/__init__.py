"""Read protobuf in binary, text and JSON. Nothing here depends on a particular message type."""
