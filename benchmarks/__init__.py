"""causerie against ParlAI, in turn on the same files. See docs/performance.md."""
