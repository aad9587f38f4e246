"""Read a trace's files, in any layout, into typed lines."""
