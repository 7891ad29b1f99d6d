"""One frozen revision for each format. None of them imports the tables of today."""
