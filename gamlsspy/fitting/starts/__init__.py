"""Where a climb begins: the default start, and the other starts that some models need."""
