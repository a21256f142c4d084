"""What both tracks share: errors, files, devices and result rows."""
