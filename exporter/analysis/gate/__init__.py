"""Tell a change from noise, for `compare` and `history`. The method and its reasons are in docs/compare.md."""
