"""One module for each sample target; its `build(folder)` writes the files."""
