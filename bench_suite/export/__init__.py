"""The maintainers' tool that turns torch models into the zoo's skeletons. It needs the `export` extra."""
