"""Label formats, one module each. A reader returns what a file states; `data.sources` matches that to images."""
