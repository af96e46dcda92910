"""One module for each command. Each function takes the command's options and returns its JSON result."""
