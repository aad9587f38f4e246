"""Records, intervals, errors and file reading that every other layer shares."""
