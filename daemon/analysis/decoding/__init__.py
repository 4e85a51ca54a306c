"""From the bytes of a file to the picture that the pipeline is given."""
