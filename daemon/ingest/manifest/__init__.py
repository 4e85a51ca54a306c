"""`fundusd import --manifest`: plain pictures, filed by the rows of a spreadsheet."""
