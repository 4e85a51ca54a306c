"""A patient's history, in the forms that the command and the web page share."""
