"""The schemas of control.toml and of mesh recipes, and their loader."""
