"""Starting programs on chosen cards."""
