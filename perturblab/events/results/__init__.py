"""What a trained model yields: result rows, and a table of the events in a corpus."""
