"""Event extraction: labelled data, labelling, models and scores."""
