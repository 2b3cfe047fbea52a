"""What the screens look like, as lines of styled text. No Textual, so that commands and the first frame can use it."""
