"""Events in Label Studio: a trigger is a span labelled with its event type, joined by relations to its arguments."""
