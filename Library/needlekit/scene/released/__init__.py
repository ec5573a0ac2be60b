"""The parts of a scene of format version 1, each read into a case by `released_scenes`."""
