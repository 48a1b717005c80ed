"""`python -m anygpu`, which is the `anygpu` command."""

from anygpu_launcher.command import main

if __name__ == "__main__":
    main()
