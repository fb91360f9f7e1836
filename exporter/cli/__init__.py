"""The command line. A command parses options, calls the library and prints; nothing else prints."""
