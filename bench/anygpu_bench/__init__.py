"""`anygpu bench`, and the parts of it that the scripts beside this folder use too."""
