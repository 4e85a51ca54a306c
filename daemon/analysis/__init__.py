"""From the bytes of files to results, with no state: decoding, batching and serialising."""
