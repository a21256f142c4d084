"""From a page's bytes to its title, date and text."""
