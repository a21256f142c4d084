"""Make a workspace, switch its profile and start its flows."""
